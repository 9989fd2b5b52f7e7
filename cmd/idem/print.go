package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/idem/idem"
	api "github.com/idem/idem/internal/consoleapi"
)

// unsafe reports a character that could move the cursor, or reorder or hide text.
func unsafe(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escapeUnsafe(text string, escape func(rune) string) string {
	var safe strings.Builder
	for _, r := range text {
		if unsafe(r) {
			safe.WriteString(escape(r))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// plain spells out what a terminal would obey.
func plain(text string) string {
	return escapeUnsafe(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// output prints a result, and returns errAttention if it needs a person.
func output[T any](c *invocation, result T, forPeople func(*screen, T), attention bool) error {
	var text bytes.Buffer
	if c.json {
		encoded, err := json.MarshalIndent(result, "", "  ")
		if err != nil {
			return err
		}
		// encoding/json leaves some of them in strings, where the escape means the same.
		fmt.Fprintln(&text, escapeUnsafe(string(encoded), func(r rune) string {
			if r == '\n' {
				return "\n"
			}
			return fmt.Sprintf(`\u%04x`, r)
		}))
	} else {
		s := &screen{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
		forPeople(s, result)
		_ = s.table.Flush() // It writes to memory.
	}
	if _, err := text.WriteTo(c.stdout); err != nil || !attention {
		return err
	}
	return errAttention
}

// screen is the only way to the terminal for text that came from the console.
type screen struct{ table *tabwriter.Writer }

// row prints cells that line up with those of the rows around it.
func (s *screen) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = plain(cell)
	}
	fmt.Fprintln(s.table, strings.Join(cells, "\t"))
}

// field prints a named value, unless that is empty.
func (s *screen) field(name, value string) {
	if value != "" {
		s.row(name, value)
	}
}

// paragraph wraps text, with the first line behind lead and the others beneath it.
func (s *screen) paragraph(lead, text string) {
	line := lead
	for i, word := range strings.Fields(text) {
		if i > 0 && len(line)+len(word) > 96 {
			s.row(strings.TrimRight(line, " "))
			line = strings.Repeat(" ", len(lead))
		}
		line += word + " "
	}
	s.row(strings.TrimRight(line, " "))
}

func dash[T ~string](text T) string { return cmp.Or(string(text), "-") }

func printList(s *screen, l api.List) {
	if len(l.Operations) == 0 {
		s.row("No operations match.")
		return
	}
	s.row("ID", "STATE", "REVIEW", "AMOUNT", "ACTION", "TARGET", "PROVIDER", "SINCE")
	for _, op := range l.Operations {
		s.row(op.ID, string(op.State), dash(op.Review), dash(api.Money(op.Amount, op.Currency)),
			dash(op.Action), dash(op.Target), dash(op.Provider), api.Relative(l.At, op.Since))
	}
	if l.Next != "" {
		s.row("There are more: raise -limit, or use idem export.")
	}
}

func printOutcome(s *screen, op api.Detail) {
	state := string(op.State)
	if op.Review != "" {
		state += ", and needs review (" + string(op.Review) + ")"
	}
	s.row(op.ID + " is " + state + ".")
	s.paragraph("", op.Advice.Title+". "+op.Advice.Meaning)
}

// printReconciled keeps a provider that has no lookup from looking as if it found nothing.
func printReconciled(s *screen, op api.Detail) {
	if n := len(op.History); n > 0 && op.History[n-1].Source == idem.SourceLookup {
		s.row(op.History[n-1].Summary + ".")
	} else {
		s.row("Nothing new was learnt. Not every provider can be asked.")
	}
	printOutcome(s, op)
}

func printDetail(s *screen, op api.Detail) {
	printOutcome(s, op)
	for i, step := range op.Advice.Steps {
		s.paragraph(fmt.Sprintf("  %d. ", i+1), step)
	}
	s.row()
	for _, f := range [][2]string{
		{"Action", op.Action}, {"Amount", api.Money(op.Amount, op.Currency)}, {"Target", op.Target}, {"Subject", op.Subject},
		{"Approved by", op.Actor}, {"Because", op.Reason}, {"Version", op.Version}, {"Params", pairs(op.Params)}, {"Labels", pairs(op.Labels)},
		{"Replaces", op.Replaces}, {"Replaced by", op.ReplacedBy}, {"Provider", op.Provider},
		{"Account", strings.Join(strings.Fields(op.Account+" "+op.Subaccount+" "+op.Mode), ", ")},
		{"Request", strings.TrimSpace(op.Method + " " + op.URL)}, {"Key", op.Key}, {"Mark", op.Mark}, {"Reference", op.ProviderRef},
		{"Request ID", op.RequestID}, {"Code", op.Code}, {"Created", api.Clock(op.Created)}, {"Not after", api.Clock(op.NotAfter)},
		{"Window ends", api.Clock(op.WindowCloses)}, {"Revision", fmt.Sprint(op.Revision)},
	} {
		s.field(f[0], f[1])
	}
	s.row()
	for _, e := range op.History {
		line := e.Summary
		if facts := e.Facts(); facts != nil {
			line += " (" + strings.Join(facts, "; ") + ")"
		}
		s.row(api.Clock(e.At), string(e.State), line)
	}
	if op.Omitted > 0 {
		s.row(api.Number(op.Omitted) + " routine entries were dropped.")
	}
	if !op.InDoubt && op.Review == "" {
		return
	}
	s.row()
	if op.MayStillArrive() {
		s.paragraph("", "An attempt could reach the provider until "+api.Clock(op.QuietAt)+", so not-executed is refused until then.")
	}
	s.row(fmt.Sprintf("To decide: idem resolve -revision %d -as OUTCOME -reason TEXT %s", op.Revision, shellWord(op.ID)))
}

var bareWord = regexp.MustCompile(`^\w[\w.:/-]*$`)

// shellWord makes an ID safe to paste into a shell, as the last argument.
func shellWord(id string) string {
	switch {
	case bareWord.MatchString(id):
		return id
	case strings.ContainsAny(id, `'\`) || plain(id) != id: // Shells disagree on how to quote these.
		return "ID"
	}
	return "-- '" + id + "'"
}

func pairs(values map[string]string) string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, name+"="+values[name])
	}
	return strings.Join(list, ", ")
}

func printStats(s *screen, stats api.Stats) {
	if len(stats.Counts) == 0 {
		s.row("Nothing is open or under review.")
		return
	}
	s.row("PROVIDER", "STATE", "REVIEW", "COUNT")
	for _, count := range stats.Counts {
		s.row(dash(count.Provider), string(count.State), dash(count.Review), api.Number(count.N))
	}
	s.row()
	var sums []string
	for _, currency := range slices.Sorted(maps.Keys(stats.InDoubt)) {
		sums = append(sums, api.Money(stats.InDoubt[currency], currency))
	}
	s.field("Under review", api.Number(stats.UnderReview))
	s.field("Money in doubt", strings.Join(sums, "; "))
	if !stats.OldestDoubt.IsZero() {
		s.field("Oldest doubt", api.Relative(stats.At, stats.OldestDoubt))
	}
	s.field("Windows closing within an hour", api.Number(stats.WindowsClosing))
}

const dryRunNote = "This was a dry run: nothing has changed."

func printDecisions(s *screen, d api.Decisions) {
	if len(d.Rows) > 0 {
		s.row("LINE", "ID", "AMOUNT", "RESULT", "DETAIL")
	}
	word := func(r api.Result) string {
		if r == api.Applied && d.DryRun {
			return "to apply"
		}
		return string(r)
	}
	for _, row := range d.Rows {
		s.row(strconv.Itoa(row.Line), dash(row.ID), dash(api.Money(row.Amount, row.Currency)), word(row.Result), row.Message)
	}
	s.row(fmt.Sprintf("%d %s, %d refused, %d unchanged, %d without a decision.", d.Applied, word(api.Applied), d.Refused, d.Unchanged, d.Undecided))
	if d.DryRun {
		s.row(dryRunNote)
	}
}

func printReport(s *screen, r api.Report) {
	for _, tally := range r.Tallies() {
		if !tally.Notable {
			continue
		}
		for _, row := range tally.First {
			s.row(fmt.Sprint("line ", row.Line), string(row.Status), dash(strings.Join(row.Operations, ", ")), dash(row.Type), cmp.Or(row.Problem, row.Ref))
		}
		if more := tally.Count - len(tally.First); more > 0 {
			s.row(fmt.Sprintf("... and %s more %s", api.Number(more), tally.Status))
		}
	}
	s.row(r.String() + ".")
	if r.DryRun {
		s.row(dryRunNote)
	}
}
