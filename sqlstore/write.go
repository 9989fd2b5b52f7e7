package sqlstore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/idem/idem"
)

// row is a change with its values.
type row struct {
	change change
	values []string // in the order of the change's given columns
	blob   []byte
}

// isNull reports whether a value stands for NULL.
func (c column) isNull(value string) bool { return value == "" && !c.required }

func (c column) arg(value string) any {
	if c.isNull(value) {
		return nil
	}
	return value
}

// appendArgs appends the parameters of a statement for this one row.
func (r *row) appendArgs(args []any) []any {
	for i, c := range changes[r.change].given {
		if c.kind == blob {
			return append(args, r.blob)
		}
		args = append(args, c.arg(r.values[i]))
	}
	return args
}

// write is one call that changes the store. It shares nothing that can change with
// the caller, because it may outlive the call.
type write struct {
	// rows[0] decides the result. The others are written only if it is applied.
	rows []row
	// holdsSubject says that a unique index can refuse the write of an operation.
	holdsSubject bool
	// unheldClaim is a Subject that the operation claims and does not hold.
	unheldClaim string
	// tried says that MySQL has been sent the write before.
	tried  bool
	result result // once its batch is committed
}

type result int

const (
	conflicted result = iota
	applied
	deferred // left out of its batch, to be made alone
)

func (r result) err() error {
	if r != applied {
		return idem.ErrConflict
	}
	return nil
}

func hasResult(writes []*write, r result) bool {
	return slices.ContainsFunc(writes, func(w *write) bool { return w.result == r })
}

func newWrite(c change, blob []byte, values ...string) *write {
	return &write{rows: append(make([]row, 0, 2), row{c, values, blob})}
}

func (w *write) change() change { return w.rows[0].change }

// id is the operation's ID, or the kind of a checkpoint.
func (w *write) id() string { return w.rows[0].values[0] }

// oneForEachID sorts writes, so that every process locks its rows in the same order,
// and returns the first for each ID. It defers the others: one statement cannot write
// a row twice.
func oneForEachID(writes []*write) []*write {
	slices.SortStableFunc(writes, func(a, b *write) int { return strings.Compare(a.id(), b.id()) })
	first := make([]*write, 0, len(writes))
	for i, w := range writes {
		if i > 0 && w.id() == writes[i-1].id() {
			w.result = deferred
		} else {
			first = append(first, w)
		}
	}
	return first
}

func (w *write) checkText() error {
	for i, value := range w.rows[0].values {
		if c := changes[w.change()].given[i]; c.kind == text && !storable(value) {
			return fmt.Errorf("sqlstore: the %s of %q has a NUL byte or is not valid UTF-8", c.name, w.id())
		}
	}
	return nil
}

// recordBuffers spares a payment a tenth of the bytes that it allocates.
var recordBuffers = sync.Pool{New: func() any { return new([]byte) }}

func writeOperation(ctx context.Context, to access, c change, op *idem.Operation) error {
	buffer := recordBuffers.Get().(*[]byte)
	record, err := op.AppendBinary(slices.Grow((*buffer)[:0], 2048))
	if err != nil {
		return err
	}
	fields := changingFields
	if c == createOperation {
		fields = operationFields
	}
	w := newWrite(c, record, valuesOf(op, fields)...)
	w.holdsSubject = op.HoldsSubject
	w.unheldClaim = onlyIf(op.ClaimsSubject() && !op.HoldsSubject, op.Subject)
	if n := op.Notice; n.Revision != 0 {
		values := []string{op.ID, formatInt(n.Revision), formatTime(n.Since), formatTime(n.DueAt), flag(n.Leased), formatInt(n.Tries)}
		w.rows = append(w.rows, row{change: putNotice, values: values})
	}
	for _, name := range otherReferences(op) {
		w.rows = append(w.rows, row{change: addReference, values: []string{op.ID, name}})
	}
	if err := to.write(ctx, w); err != nil {
		return err // The write may still be running, so it keeps the buffer.
	}
	*buffer = record
	recordBuffers.Put(buffer)
	return nil
}

// Create implements [idem.Store].
func (s *Store) Create(ctx context.Context, op *idem.Operation) error {
	return writeOperation(ctx, s, createOperation, op)
}

// Update implements [idem.Store].
func (s *Store) Update(ctx context.Context, op *idem.Operation) error {
	return writeOperation(ctx, s, updateOperation, op)
}

// write shares a commit if it can. If that fails because of a locked row, or because
// of what may be another write's fault, it goes on alone and holds up nobody.
func (s *Store) write(ctx context.Context, w *write) error {
	if err := w.checkText(); err != nil {
		return err
	}
	if err := s.checkReady(ctx); err != nil {
		return err
	}
	// A batch tells its writes apart by ID, which a checkpoint lacks.
	alone := changes[w.change()].table == checkpoints || s.writes == nil
	// An update may carry a provider's answer, which is worth the wait for a restart.
	passes := failure.passes
	if w.change() == updateOperation {
		passes = failure.passesWithRestart
	}
	var doubt error
	err := s.retry(ctx, passes, func() (err error) {
		if !alone {
			err = s.writes.do(ctx, w, len(w.rows[0].blob))
			f := s.classify(err)
			alone = f == rejected || f == contended || (err == nil && w.result == deferred)
		}
		if alone {
			err = s.loneWrites.take(ctx, func() error { return s.dialect.commit(ctx, []*write{w}) })
		}
		if s.classify(err) == disconnected {
			doubt = err
		}
		return err
	})
	if err != nil {
		return s.explain(err)
	}
	if w.result != applied && doubt != nil {
		// The write in the way may be this very one, so it is no conflict.
		return fmt.Errorf("sqlstore: the connection broke, and the write may have been committed: %w", doubt)
	}
	return w.result.err()
}
