package sqlstore

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/idem/idem"
)

// syntax is how a dialect spells the parts of a query. No value is ever written
// into a statement: all are parameters.
type syntax interface {
	param(n int, kind sqlType) string
	// set encodes texts as one parameter, and members is the test for being among them.
	set(texts []string) string
	members(n int) string
	// through is the table, read by an index if the dialect can be told so.
	through(x index) string
	// lookup is a FROM clause for the rows whose column in x is in a set.
	lookup(x index, set int) string
}

// byID stands for the primary key.
var byID = index{columns: "id"}

// builder collects the parameters of one statement.
type builder struct {
	syntax
	args []any
}

func (b *builder) add(value any, kind sqlType) string {
	b.args = append(b.args, value)
	return b.param(len(b.args), kind)
}

// text is NULL, and so equals nothing, if no row can hold s.
func (b *builder) text(s string) string {
	if !storable(s) {
		return b.add(nil, text)
	}
	return b.add(s, text)
}

func (b *builder) time(t time.Time) string { return b.add(formatTime(t), timestamp) }

func addSet[T ~string](b *builder, values []T) int {
	texts := make([]string, 0, len(values))
	for _, v := range values {
		if storable(string(v)) {
			texts = append(texts, string(v))
		}
	}
	slices.Sort(texts)
	b.args = append(b.args, b.set(slices.Compact(texts)))
	return len(b.args)
}

func selectByID(s syntax, ids []string) (string, []any) {
	b := &builder{syntax: s}
	if len(ids) == 1 {
		statement := "SELECT id, record FROM " + b.through(byID) + " WHERE id = " + b.text(ids[0])
		return statement, b.args
	}
	statement := "SELECT id, record FROM " + b.lookup(byID, addSet(b, ids))
	return statement, b.args
}

func selectByName(s syntax, names []string) (string, []any) {
	b := &builder{syntax: s}
	set := addSet(b, names)
	var probes []string
	for _, x := range named {
		probes = append(probes, "SELECT "+x.columns+", record FROM "+b.lookup(x, set))
	}
	return strings.Join(probes, " UNION ALL "), b.args
}

// selectMatches reads a page from each index that can hold matches, and merges
// them. Left to choose, a planner would often walk the whole table in order.
func selectMatches(s syntax, q *idem.Query) (string, []any) {
	b := &builder{syntax: s}
	at := "created_at"
	if !q.WorkDue.IsZero() {
		at = "next_at"
	} else if !q.NewsDue.IsZero() {
		at = "tell_at"
	}
	direction, limit := "", int64(math.MaxInt64)
	if q.Descending {
		direction = " DESC"
	}
	if q.Limit > 0 {
		limit = int64(q.Limit)
	}
	// With the limit hidden in a subquery PostgreSQL reads in index order, even
	// if it believes that few rows match, as it does of a table that is new.
	page := fmt.Sprintf(" ORDER BY %[1]s%[2]s, id%[2]s LIMIT (SELECT %[3]s)", at, direction, b.add(limit, integer))
	sources, union := b.sources(q)
	// The CASE hides the filters from the planner, which takes each for rare and
	// would rather scan the table than expect a page to fill.
	filters := "CASE WHEN " + strings.Join(append(b.filters(q), "TRUE"), " AND ") + " THEN TRUE END"
	where := " WHERE " + strings.Join(append(b.bounds(q, at), filters), " AND ")
	pages := make([]string, len(sources))
	for i, source := range sources {
		condition := where
		if source.where != "" {
			condition += " AND " + source.where
		}
		if len(sources) == 1 {
			return "SELECT record FROM " + source.from + condition + page, b.args
		}
		pages[i] = fmt.Sprintf("SELECT * FROM (SELECT %s, id, record FROM %s%s%s) AS page", at, source.from, condition, page)
	}
	return "SELECT record FROM (" + strings.Join(pages, union) + ") AS pages" + page, b.args
}

type source struct{ from, where string }

// sources picks the narrowest indexes that together hold every match.
func (b *builder) sources(q *idem.Query) (sources []source, union string) {
	switch {
	case len(q.Names) > 0:
		set := addSet(b, q.Names)
		for _, x := range named {
			sources = append(sources, source{from: b.lookup(x, set)})
		}
		return sources, " UNION "
	case q.Subject != "":
		return []source{{b.through(bySubject), "subject = " + b.text(q.Subject)}}, ""
	case q.Search != "":
		name := b.text(q.Search)
		for _, x := range searched {
			sources = append(sources, source{b.through(x), x.first() + " = " + name})
		}
		return sources, " UNION "
	case !q.WorkDue.IsZero():
		return []source{{from: b.through(byWork)}}, ""
	case onlyUnfinished(q):
		return []source{{b.through(byAge), "unfinished = TRUE"}}, ""
	case !q.NewsDue.IsZero():
		return []source{{from: b.through(byNews)}}, ""
	}
	return []source{{b.through(byAge), "unfinished = TRUE"}, {b.through(byAge), "unfinished = FALSE"}}, " UNION ALL "
}

var (
	named    = []index{byKey, byMark, byRef}
	searched = []index{byID, byKey, byMark, byRef, bySubject, byTarget}
)

func (x index) first() string {
	column, _, _ := strings.Cut(x.columns, ",")
	return column
}

func onlyUnfinished(q *idem.Query) bool {
	return q.Unfinished || q.UnderReview || q.Review != "" ||
		(len(q.States) > 0 && !slices.ContainsFunc(q.States, idem.State.Settled))
}

// filters are the conditions that have nothing to do with time or the sources.
func (b *builder) filters(q *idem.Query) (all []string) {
	for _, f := range [...]struct{ column, value string }{
		{"provider", q.Provider}, {"review", string(q.Review)}, {"subject", q.Subject},
	} {
		if f.value != "" {
			all = append(all, f.column+" = "+b.text(f.value))
		}
	}
	if len(q.States) > 0 {
		all = append(all, b.among("state", addSet(b, q.States)))
	}
	if len(q.ExceptProviders) > 0 {
		all = append(all, "NOT "+b.among("provider", addSet(b, q.ExceptProviders)))
	}
	if q.Unfinished {
		all = append(all, "unfinished")
	}
	if q.UnderReview {
		all = append(all, "review IS NOT NULL")
	}
	if q.HasBodies {
		all = append(all, "has_bodies")
	}
	if q.Search != "" && (len(q.Names) > 0 || q.Subject != "") {
		var fields []string
		for _, x := range searched {
			fields = append(fields, x.first())
		}
		all = append(all, b.text(q.Search)+" IN ("+strings.Join(fields, ", ")+")")
	}
	return all
}

func (b *builder) among(column string, set int) string {
	return "(coalesce(" + column + ", '') " + b.members(set) + ")"
}

// bounds are the conditions on time. One that the cursor has passed is left
// out, lest the database start each page from there.
func (b *builder) bounds(q *idem.Query, at string) (all []string) {
	after := q.After
	if whole := roundUp(after.At); !whole.Equal(after.At) {
		after = idem.Cursor{At: whole}
	}
	for _, bound := range [...]struct {
		column string
		upper  bool
		set    bool
		at     time.Time
	}{
		{"created_at", false, !q.From.IsZero(), roundUp(q.From)},
		{"created_at", true, !q.Before.IsZero(), roundUp(q.Before)},
		{"next_at", true, !q.WorkDue.IsZero(), roundUp(q.WorkDue.Add(1))},
		{"tell_at", true, !q.NewsDue.IsZero(), roundUp(q.NewsDue.Add(1))},
	} {
		passed := q.After.ID != "" && bound.column == at && bound.upper == q.Descending && after.At.Before(bound.at) == bound.upper
		switch {
		case !bound.set || passed:
		case bound.upper:
			all = append(all, bound.column+" < "+b.time(bound.at))
		default:
			all = append(all, bound.column+" >= "+b.time(bound.at))
		}
	}
	if q.After.ID != "" {
		beyond := ">"
		if q.Descending {
			beyond = "<"
		}
		all = append(all, fmt.Sprintf("%[1]s IS NOT NULL AND (%[1]s, id) %s (%s, %s)", at, beyond, b.time(after.At), b.text(after.ID)))
	}
	return all
}

// roundUp returns the first time that can be stored and is not before t.
func roundUp(t time.Time) time.Time { return t.Add(time.Microsecond - 1).Truncate(time.Microsecond) }
