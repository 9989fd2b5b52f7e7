package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/idem/idem"
	api "github.com/idem/idem/internal/consoleapi"
)

// urgency is op's place in the queue: reviews by how grave their reason is and
// then by age, and after them doubts by the time that their key has left.
func urgency(op *idem.Operation) position {
	if op.Review != "" {
		return position{reasonIndex(op.Review), idem.Cursor{At: waitingSince(op), ID: op.ID}}
	}
	return position{len(reasons), idem.Cursor{At: op.WindowCloses, ID: op.ID}}
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.rank, other.rank), p.Compare(other.Cursor))
}

// listing is one page of a list.
type listing struct {
	api.List
	// These are known only of the queue: how many operations it holds, and how
	// many of them stand before this page.
	Total, Skipped int
}

type placed struct {
	position
	op *idem.Operation
}

// list reads one page. For the queue it reads what is unfinished once, keeps no
// more than two pages of that, and counts all of it in the overview if given one.
func (v *visit) list(f *filter, o *overview) (listing, error) {
	l := listing{List: api.List{At: v.Client.Now(), Operations: []api.Operation{}}}
	var rows []placed
	cut := func() {
		slices.SortFunc(rows, func(a, b placed) int { return a.compare(b.position) })
		rows = rows[:min(len(rows), f.limit+1)]
	}
	q := f.Query
	if q.Limit = maxPageSize; !f.queue {
		q.Descending, q.After, q.Limit = true, f.after.Cursor, min(f.limit+1, maxPageSize)
	} else if o != nil {
		q = idem.Query{Unfinished: true, Limit: maxPageSize}
	}
	for op, err := range v.Client.All(v.r.Context(), q) {
		if err != nil {
			return l, err
		}
		if !f.queue {
			if rows = append(rows, placed{position{Cursor: q.Cursor(op)}, op}); len(rows) > f.limit {
				break
			}
			continue
		}
		if o != nil {
			o.count(op, l.At)
		}
		if !f.selects(op) {
			continue
		}
		l.Total++
		if place := urgency(op); f.after.ID != "" && place.compare(f.after) <= 0 {
			l.Skipped++
		} else if rows = append(rows, placed{place, op}); len(rows) > 2*f.limit {
			cut()
		}
	}
	if f.queue {
		cut()
	}
	if len(rows) > f.limit {
		rows = rows[:f.limit]
		l.Next = rows[f.limit-1].String()
	}
	for _, row := range rows {
		l.Operations = append(l.Operations, brief(row.op, l.At))
	}
	return l, nil
}

func (v *visit) listJSON() (api.List, error) {
	f, err := v.filter()
	if err != nil {
		return api.List{}, err
	}
	l, err := v.list(&f, nil)
	return l.List, err
}

type listPage struct {
	frame
	listing
	Overview     *overview
	Groups       []group
	Given        url.Values
	From, Before string
	Filtered     bool
	States       []idem.State
	Reasons      []reason

	FirstLink, NextLink, ExportLink string
}

// group is a run of rows under one heading.
type group struct {
	Heading, Hint string
	Rows          []api.Operation
}

func (v *visit) listPage() error {
	f, err := v.filter()
	if err != nil {
		return err
	}
	page := listPage{
		frame: v.frame("Operations", "all"), Given: f.given, From: forInput(f.From), Before: forInput(f.Before),
		States: states, Reasons: reasons, ExportLink: f.link("page", "export"),
		Filtered: f.Provider != "" || f.UnderReview || !f.From.IsZero() || !f.Before.IsZero() || len(f.States) > 0 || (f.Unfinished && !f.queue),
	}
	if f.queue {
		page.frame, page.Overview = v.frame("Queue", "queue"), newOverview()
	}
	if page.listing, err = v.list(&f, page.Overview); err != nil {
		return err
	}
	page.Groups = []group{{Rows: page.Operations}}
	if f.queue {
		doubts := slices.IndexFunc(page.Operations, func(op api.Operation) bool { return op.Review == "" })
		if doubts < 0 {
			doubts = len(page.Operations)
		}
		page.Groups = []group{
			{"Needs review", "Automation has no safe step. The gravest come first.", page.Operations[:doubts]},
			{"In doubt", "idem is still working on these. The key with the least time left comes first.", page.Operations[doubts:]},
		}
	}
	if page.Next != "" {
		page.NextLink = f.link("after", page.Next)
	}
	if f.after.ID != "" {
		page.FirstLink = f.link("", "")
	}
	return v.render(http.StatusOK, "list", page)
}

// First and Last number the rows of this page within the queue.
func (p listPage) First() int { return p.Skipped + 1 }
func (p listPage) Last() int  { return p.Skipped + len(p.Operations) }

func forInput(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(inputTime)
}
