package console

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/idem/idem"
	api "github.com/idem/idem/internal/consoleapi"
	"github.com/idem/idem/internal/sheet"
)

const maxDecisions = 20_000

const (
	columnID = iota
	columnRevision
	columnDecision
	columnReason
	columnRef
	columnKey
)

var decisionColumns = []sheet.Column{
	{Name: "id"}, {Name: "revision"}, {Name: "decision"}, {Name: "reason"},
	{Name: "provider_ref", Aliases: []string{"provider reference"}, Optional: true}, {Name: "key", Optional: true},
}

// decisionRow is one row of a file of decisions.
type decisionRow struct {
	api.Decision
	line    int
	id, key string
	// bareRef says that nothing kept a spreadsheet from taking the reference for a number.
	bareRef bool
	problem string
}

// wholeNumber admits the zeros that a cell's format adds, but not three of them:
// 1,000 may be a thousand.
var wholeNumber = regexp.MustCompile(`^(\d{1,18})(?:[.,]00?)?$`)

func parseDecision(row sheet.Row) decisionRow {
	name := func(column int) string {
		if guarded := strings.TrimLeft(row.Raw(column), " "); strings.HasPrefix(guarded, "' ") {
			return sheet.Unescape(guarded)
		}
		return sheet.Unescape(row.Cell(column))
	}
	d := decisionRow{line: row.Line, id: name(columnID), key: name(columnKey), Decision: api.Decision{
		State: api.ParseDecision(row.Cell(columnDecision)), Reason: name(columnReason), ProviderRef: name(columnRef),
	}}
	d.bareRef = d.ProviderRef == row.Cell(columnRef)
	if digits := wholeNumber.FindStringSubmatch(name(columnRevision)); digits != nil {
		d.Revision, _ = strconv.ParseInt(digits[1], 10, 64)
	}
	switch {
	case row.Problem != "":
		d.problem = sentence(row.Problem)
	case d.State == "":
		d.problem = fmt.Sprintf("The decision is %q. Write executed, not executed or cancel.", row.Cell(columnDecision))
	case d.Revision == 0:
		d.problem = fmt.Sprintf("The revision is %q. It must be the whole number that the export or the operation's page gave.", row.Cell(columnRevision))
	case sheet.Scientific(d.ProviderRef):
		d.problem = fmt.Sprintf("A spreadsheet has made the number %s of the reference. Format the column as text, and enter it again.", d.ProviderRef)
	}
	return d
}

// readDecisions reads the whole file first, so that a broken one applies nothing.
func readDecisions(file io.Reader) (rows []decisionRow, undecided int, err error) {
	reader, err := sheet.NewReader(file, decisionColumns...)
	for err == nil {
		var row sheet.Row
		switch row, err = reader.Read(); {
		case err != nil:
		case row.Problem == "" && row.Cell(columnDecision)+row.Cell(columnReason) == "":
			undecided++
		case len(rows) == maxDecisions:
			err = tooLarge("The file has more than %s decisions. Split it.", api.Number(maxDecisions))
		default:
			rows = append(rows, parseDecision(row))
		}
	}
	if fault := new(sheet.Error); errors.As(err, &fault) {
		return nil, 0, invalid("%s Nothing was applied.", sentence(fault.Error()))
	} else if !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	refuseDisputed(rows)
	return rows, undecided, nil
}

// refuseDisputed keeps the order of the rows from choosing between two decisions.
func refuseDisputed(rows []decisionRow) {
	first, disputed := map[string]*decisionRow{}, map[string]string{}
	for i, row := range rows {
		if earlier := first[row.id]; earlier == nil {
			first[row.id] = &rows[i]
		} else if earlier.State != row.State || earlier.ProviderRef != row.ProviderRef {
			disputed[row.id] = fmt.Sprintf("Lines %d and %d decide it differently. Keep one of them.", earlier.line, row.line)
		}
	}
	for i, row := range rows {
		rows[i].problem = cmp.Or(row.problem, disputed[row.id])
	}
}

func (v *visit) applyDecisions(file io.Reader, dryRun bool) (api.Decisions, error) {
	rows, undecided, err := readDecisions(file)
	if err != nil {
		return api.Decisions{}, err
	}
	var r resolver = v.Client
	if dryRun {
		r = v.Client.DryRun()
	}
	result := api.Decisions{DryRun: dryRun, Undecided: undecided, Rows: make([]api.DecisionRow, len(rows))}
	decided := map[string]bool{}
	var stopped *problem
	for i, row := range rows {
		v.keepAlive()
		out := &result.Rows[i]
		*out = api.DecisionRow{Line: row.line, ID: row.id, Decision: row.State, Result: api.Refused}
		switch {
		case row.problem != "":
			out.Message = row.problem
		case stopped != nil:
			out.Message = "Not tried, since the records could not be reached. Send the file again."
		case decided[row.id]:
			out.Result, out.Message = api.Unchanged, "An earlier row says the same."
		default:
			if err := v.applyDecision(r, &row, out); err != nil {
				p := v.explain(err)
				if out.Message = p.message; p.status == http.StatusServiceUnavailable {
					stopped = p
				}
			}
		}
		switch out.Result {
		case api.Applied:
			decided[row.id] = true
			result.Applied++
		case api.Unchanged:
			result.Unchanged++
		case api.Refused:
			result.Refused++
		}
	}
	if !dryRun {
		v.audit("applied a file of decisions", "applied", result.Applied, "refused", result.Refused)
	}
	return result, nil
}

func (v *visit) applyDecision(r resolver, row *decisionRow, out *api.DecisionRow) error {
	op, err := v.Client.Get(v.r.Context(), row.id)
	if err != nil {
		return err
	}
	out.Amount, out.Currency = op.Amount, op.Currency
	sameRef := row.ProviderRef == "" || row.ProviderRef == op.ProviderRef
	switch {
	case row.key != "" && !strings.EqualFold(row.key, op.Key):
		return invalid("The key in this row is not that of %s. A spreadsheet may have changed the ID, or sorted one column alone.", op.ID)
	case !sameRef && row.bareRef && sheet.MaybeRounded(row.ProviderRef):
		return invalid(`A spreadsheet may have rounded the reference %s. If it is right, put an apostrophe before it in the file.`, row.ProviderRef)
	case !op.Unfinished() && (op.State == idem.Succeeded) == (row.State == idem.Succeeded) && sameRef:
		out.Result, out.Message = api.Unchanged, "It is "+string(op.State)+" already."
		return nil
	case !op.Unfinished():
		// A cell that was filled down too far must not turn a payment into a failure.
		return invalid("It is settled as %s, and this row says otherwise. A settled operation is corrected only on its own page.", op.State)
	case row.State == idem.Canceled && op.Stopped:
		out.Result, out.Message = api.Unchanged, "Its sending has stopped already."
		return nil
	}
	after, err := v.decide(r, row.id, row.Decision)
	if err != nil {
		return err
	}
	out.Result, out.Message = api.Applied, string(op.State)+" → "+string(after.State)
	switch {
	case after.Revision == op.Revision:
		out.Result, out.Message = api.Unchanged, "There is no sending to stop."
	case after.State == idem.Unknown:
		out.Message = "Sending stops, and it stays in doubt."
	case after.State == op.State:
		out.Message = "It stays " + string(op.State) + ", and its review ends."
	}
	return nil
}

func (v *visit) decisionsJSON() (api.Decisions, error) {
	file, dryRun, err := v.apiUpload(maxUpload)
	if err != nil {
		return api.Decisions{}, err
	}
	return v.applyDecisions(file, dryRun)
}

func (v *visit) decisionsFrame() frame { return v.frame("Decide many", "decisions") }

func (v *visit) decisionsPage() error {
	return v.render(http.StatusOK, "decisions", uploadPage[api.Decisions]{frame: v.decisionsFrame()})
}

func (v *visit) decisionsForm() error {
	return uploadForm(v, v.decisionsFrame(), func(file io.Reader, dryRun bool) (api.Decisions, error) {
		result, err := v.applyDecisions(file, dryRun)
		// What needs a person comes first.
		order := []api.Result{api.Refused, api.Applied, api.Unchanged}
		slices.SortStableFunc(result.Rows, func(a, b api.DecisionRow) int {
			return slices.Index(order, a.Result) - slices.Index(order, b.Result)
		})
		return result, err
	})
}
