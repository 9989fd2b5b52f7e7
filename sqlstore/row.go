package sqlstore

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/idem/idem"
)

type sqlType int

const (
	text sqlType = iota
	integer
	boolean
	timestamp
	number
	blob
)

type column struct {
	name     string
	kind     sqlType
	required bool
	// value is the column's text for an operation, or "" for NULL.
	value func(*idem.Operation) string
}

// The record column holds the whole operation, and is all that is read back.
// These repeat parts of it, for indexes and for people. An update sends only the
// first few: the ID, and what can change.
var columns = [...]column{
	{"id", text, true, func(op *idem.Operation) string { return op.ID }},
	{"revision", integer, true, func(op *idem.Operation) string { return strconv.FormatInt(op.Revision, 10) }},
	{"updated_at", timestamp, false, func(op *idem.Operation) string { return optionalTime(op.Updated) }},
	{"next_at", timestamp, false, func(op *idem.Operation) string { return optionalTime(op.NextAt) }},
	{"tell_at", timestamp, false, func(op *idem.Operation) string { return optionalTime(op.TellAt) }},
	{"unfinished", boolean, true, func(op *idem.Operation) string { return flag(op.Unfinished()) }},
	{"holds_subject", boolean, false, func(op *idem.Operation) string {
		if !op.HoldsSubject { // NULLs never clash in a unique index
			return ""
		}
		return flag(true)
	}},
	{"has_bodies", boolean, true, func(op *idem.Operation) string { return flag(len(op.SealedRequest)+len(op.SealedResponse) > 0) }},
	{"state", text, false, func(op *idem.Operation) string { return string(op.State) }},
	{"review", text, false, func(op *idem.Operation) string { return string(op.Review) }},
	{"provider_ref", text, false, func(op *idem.Operation) string { return op.ProviderRef }},

	{"created_at", timestamp, false, func(op *idem.Operation) string { return formatTime(op.Created) }},
	{"idempotency_key", text, false, func(op *idem.Operation) string { return op.Key }},
	{"mark", text, false, func(op *idem.Operation) string {
		if op.Mark == op.Key { // as it nearly always is, which spares an index entry
			return ""
		}
		return op.Mark
	}},
	{"subject", text, false, func(op *idem.Operation) string { return op.Subject }},
	{"target", text, false, func(op *idem.Operation) string { return op.Target }},
	{"provider", text, false, func(op *idem.Operation) string { return op.Provider }},
	{"amount", number, false, func(op *idem.Operation) string { return op.Amount.String() }},
	{"currency", text, false, func(op *idem.Operation) string { return op.Currency }},
}

const updateColumns = 11

// write is a Create or an Update. It shares nothing that can change with the
// operation, because it may outlive the call.
type write struct {
	create, holdsSubject bool
	values               []string // in the order of columns
	record               []byte
	result               result // once its batch is committed
}

var spareWrites = sync.Pool{New: func() any { return new(write) }}

func newWrite(op *idem.Operation, create bool) (w *write, err error) {
	w = spareWrites.Get().(*write)
	*w = write{create: create, holdsSubject: op.HoldsSubject, values: w.values[:0], record: w.record[:0]}
	for i, c := range written(create) {
		w.values = append(w.values, c.value(op))
		if c.kind == text && !storable(w.values[i]) {
			return nil, fmt.Errorf("the %s of %q has a NUL byte or is not valid UTF-8", c.name, op.ID)
		}
	}
	w.record, err = op.AppendBinary(w.record)
	return w, err
}

func written(create bool) []column {
	if create {
		return columns[:]
	}
	return columns[:updateColumns]
}

func (w *write) id() string { return w.values[0] }

// args are the parameters of a statement for one row: its values, then the record.
func (w *write) args() []any {
	args := make([]any, len(w.values), len(w.values)+1)
	for i, v := range w.values {
		if v != "" {
			args[i] = v
		}
	}
	return append(args, w.record)
}

type result int

const (
	conflicted result = iota
	applied
	deferred // left out of its batch, to be made alone
)

// outcome is the result of a write that changed so many rows.
func outcome(rows int64) result {
	if rows == 0 {
		return conflicted
	}
	return applied
}

func (r result) err() error {
	if r != applied {
		return idem.ErrConflict
	}
	return nil
}

func decode(record []byte) (*idem.Operation, error) {
	op := new(idem.Operation)
	if err := op.UnmarshalBinary(record); err != nil {
		return nil, err
	}
	return op, nil
}

func storable(s string) bool { return strings.IndexByte(s, 0) < 0 && utf8.ValidString(s) }

func flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}

var lastTime = time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC)

// formatTime has a fixed width, so that SQLite's order of text is that of time.
func formatTime(t time.Time) string {
	switch {
	case t.After(lastTime):
		t = lastTime
	case t.Before(time.Time{}):
		t = time.Time{}
	}
	// The standard layout has a fast path, which a layout with a fraction has not.
	buf := t.UTC().AppendFormat(make([]byte, 0, 32), time.RFC3339)
	dot := len(buf) - 1
	buf = strconv.AppendInt(buf[:dot], int64(1e6+t.Nanosecond()/1e3), 10)
	buf[dot] = '.'
	return string(append(buf, 'Z'))
}

func optionalTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return formatTime(t)
}

// join lists what format makes of each column and its parameter's number.
func join(columns []column, format func(c column, n int) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = format(c, i+1)
	}
	return strings.Join(parts, ", ")
}

// withRecord returns the columns of a write, in the order of its args.
func withRecord(create bool) []column {
	c := written(create)
	return append(c[:len(c):len(c)], column{name: "record", kind: blob, required: true})
}

func names(columns []column) string {
	return join(columns, func(c column, _ int) string { return c.name })
}

func params(s syntax, columns []column) string {
	return join(columns, func(c column, n int) string { return s.param(n, c.kind) })
}

// compareAndSwap is what follows the table's name in an UPDATE of one row.
func compareAndSwap(s syntax) string {
	set := join(withRecord(false)[1:], func(c column, n int) string { return c.name + " = " + s.param(n+1, c.kind) })
	return fmt.Sprintf("SET %s WHERE id = %s AND revision = %s - 1", set, s.param(1, text), s.param(2, integer))
}
