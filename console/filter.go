package console

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idem/idem"
)

const (
	pageSize    = 50
	maxPageSize = 1000
)

var states = []idem.State{idem.Unknown, idem.Accepted, idem.Ready, idem.Succeeded, idem.Failed, idem.Canceled}

// filter is what a list or an export selects.
type filter struct {
	idem.Query
	// queue selects what is under review or Unknown, the most urgent first.
	// Every other list has the newest first.
	queue bool
	after position
	limit int
	// given holds the parameters that select, for links that keep them.
	given url.Values
}

func (v *visit) filter() (filter, error) {
	f := filter{limit: pageSize, given: url.Values{}}
	// Misspelt, a filter would select more than was asked for.
	for _, name := range slices.Sorted(maps.Keys(v.query)) {
		value := v.query.Get(name)
		if value == "" || name == "api" || name == "page" {
			continue
		}
		if err := f.set(name, value, v.Client.Now()); err != nil {
			return f, err
		}
		if name != "after" && name != "limit" {
			f.given.Set(name, value)
		}
	}
	if trimmed := strings.TrimSpace(f.Search); trimmed != f.Search && trimmed != "" {
		// Space around a pasted name is an accident, unless the name has it.
		if exact, err := v.Client.List(v.r.Context(), idem.Query{Search: f.Search, Limit: 1}); err != nil || len(exact) == 0 {
			f.Search = trimmed
		}
	}
	if f.queue = f.given.Get("state") == "queue" || (!f.given.Has("state") && f.Search == ""); f.queue {
		f.Unfinished = true
	}
	return f, nil
}

func (f *filter) set(name, value string, now time.Time) (err error) {
	switch name {
	case "q":
		f.Search = value
	case "provider":
		f.Provider = value
	case "state":
		switch state := idem.State(strings.ToLower(value)); {
		case slices.Contains(states, state):
			f.States = []idem.State{state}
		case value == "unfinished":
			f.Unfinished = true
		case value != "queue" && value != "all":
			return invalid("There is no state %q. Use queue, unfinished, all or one of %v.", value, states)
		}
	case "review":
		if f.UnderReview = true; value != "any" {
			if f.Review = idem.Review(strings.ToLower(value)); reasonIndex(f.Review) < 0 {
				return invalid("There is no reason for review %q. Use any, or a code such as %s.", value, idem.ReviewWindowClosed)
			}
		}
	case "from":
		f.From, err = parseTime(value, now)
	case "before":
		f.Before, err = parseTime(value, now)
	case "after":
		f.after, err = parsePosition(value)
	case "limit":
		if f.limit, err = strconv.Atoi(value); err != nil || f.limit < 1 || f.limit > maxPageSize {
			return invalid("The limit must be a number from 1 to %d.", maxPageSize)
		}
	default:
		return invalid("There is no filter %q. The filters are q, state, provider, review, from and before.", name)
	}
	return err
}

func (f *filter) selects(op *idem.Operation) bool {
	return f.Match(op) && (!f.queue || op.Review != "" || op.State == idem.Unknown)
}

// link returns the address of this selection, with one more parameter.
func (f *filter) link(name, value string) string {
	query := maps.Clone(f.given)
	if value != "" {
		query.Set(name, value)
	}
	return "?" + query.Encode()
}

// inputTime is the form in which a browser sends a date and time.
const inputTime = "2006-01-02T15:04"

func parseTime(text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		return now.Add(-ago), nil
	}
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 14); err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	for _, layout := range [...]string{time.RFC3339, inputTime, inputTime + ":05", time.DateTime, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, invalid("%q is not a time. Write 2027-01-31, 2027-01-31T14:30 (in UTC), or 90m or 7d for that long ago.", text)
}

// position is a place in a list. It stays valid while operations come and go.
type position struct {
	rank int
	idem.Cursor
}

func (p position) String() string { return fmt.Sprintf("%d.%d.%s", p.rank, p.At.UnixMicro(), p.ID) }

func parsePosition(text string) (position, error) {
	rankText, rest, _ := strings.Cut(text, ".")
	microText, id, _ := strings.Cut(rest, ".")
	rank, rankErr := strconv.Atoi(rankText)
	micros, microErr := strconv.ParseInt(microText, 10, 64)
	if rankErr != nil || microErr != nil || id == "" {
		return position{}, invalid(`"after" must be the "next" of the page before.`)
	}
	return position{rank, idem.Cursor{At: time.UnixMicro(micros).UTC(), ID: id}}, nil
}
