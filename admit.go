package idem

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/idem/idem/internal/seal"
)

// entrance is how Do or Enqueue brings a new operation in.
type entrance struct {
	// sends says that a send follows at once.
	sends bool
	// firstChange returns the first change to the record. mayBegin says that nothing
	// has to happen between the record and its first attempt.
	firstChange func(mayBegin bool) change
}

// way is what admission has found, on its way to recording a new operation.
type way struct {
	// unrecorded is the payment that the operation takes over, or nil.
	unrecorded *Operation
	sharesKey  bool
	// hasRival says that another forgotten payment has replaced the same predecessor.
	hasRival bool
	// predecessor is the operation that it has replaced, or nil.
	predecessor *Operation
}

// admit returns the operation that has the draft's ID. If there is none, it records
// one, and says so.
func (c *Client) admit(ctx context.Context, d *draft, e entrance) (op *Operation, created bool, err error) {
	if err := c.markLogStart(ctx, d.op.ID); err != nil {
		return nil, false, storeError(d.op.ID, err)
	}
	for try := range maxConflicts {
		var w way
		began := c.Now()
		// Most IDs are new, so the first try writes without looking for the ID.
		isClear := false
		if try == 0 {
			if isClear, err = c.hasClearWay(ctx, d, e); err != nil {
				return nil, false, err
			}
		}
		if !isClear {
			first, err := c.find(ctx, d.op.ID)
			if first != nil {
				first, err = c.repeat(ctx, d, first)
				return first, false, err
			}
			if err == nil {
				w, err = c.makeWay(ctx, d, e)
			}
			if err != nil {
				return nil, false, err
			}
		}
		if c.checksAreStale(began) {
			continue
		}
		op, err = c.create(ctx, d, e, w)
		if !lostRace(err) {
			return op, err == nil, err
		}
	}
	return nil, false, storeError(d.op.ID, errors.New("its ID, key or Subject is held by a record that cannot be read yet"))
}

// checksAreStale reports that the process has stood still since it began the checks
// before a send. The provider's log may no longer be covered.
func (c *Client) checksAreStale(began time.Time) bool { return c.Now().Sub(began) > minMargin }

// hasClearWay reports that the store's unique indexes are all that can keep the draft out.
func (c *Client) hasClearWay(ctx context.Context, d *draft, e entrance) (bool, error) {
	op := &d.op
	if op.Replaces != "" || d.unreachable != nil || len(c.boxes) > 1 {
		return false, nil
	}
	if c.needsLog(d, e) && !c.isLogCovered(ctx, d.link, op.Scope) {
		return false, nil
	}
	rel, err := c.readRelated(ctx, op)
	return err == nil && len(rel.claims) == 0, c.onlyInTx(err)
}

// needsLog reports that the operation is about to be sent, or to be canceled by its NotAfter.
func (c *Client) needsLog(d *draft, e entrance) bool { return e.sends || d.op.expired(c.Now()) }

// makeWay finds what would keep a new record out. Only then does it change other
// operations, since that cannot be taken back.
func (c *Client) makeWay(ctx context.Context, d *draft, e entrance) (w way, err error) {
	op := &d.op
	if d.unreachable != nil {
		return w, c.notStarted(ctx, op, d.unreachable)
	}
	if c.needsLog(d, e) {
		if err := c.coverLog(ctx, d.link, op.Scope); err != nil {
			return w, logError(op.ID, err)
		}
	}
	if w, err = c.checkKey(ctx, d); err != nil {
		return w, err
	}
	if w.unrecorded != nil {
		w.hasRival, err = c.replaceAgain(ctx, op)
		return w, err
	}
	w.predecessor, err = c.clearRelated(ctx, op, e.sends)
	return w, err
}

// checkKey refuses a key that another operation has, and finds an unrecorded payment of the same ID.
func (c *Client) checkKey(ctx context.Context, d *draft) (w way, err error) {
	op := &d.op
	owners, err := c.ownersOfKeys(ctx, op)
	if err != nil {
		return w, err
	}
	for _, other := range owners {
		sameKey := other.Key == op.Key
		takenByAnother := other.Unrecorded && other.ReplacedBy != "" && other.ReplacedBy != op.ID
		switch {
		case other.ID == op.ID:
		case sameKey && (!other.Unrecorded || takenByAnother):
			return w, newError(ErrInvalid, other, "the key of %s belongs to %s; nothing was sent", op.ID, other.ID)
		case other.Unrecorded:
			w.sharesKey = w.sharesKey || sameKey
			if !op.isForeignKey(other) && (w.unrecorded == nil || w.unrecorded.Mark == "") {
				w.unrecorded = other
			}
		}
	}
	if w.unrecorded == nil {
		return w, nil
	}
	return w, c.compareUnrecorded(d, w.unrecorded)
}

// ownersOfKeys returns the records that have op's key, or one that a secret derives from its ID.
func (c *Client) ownersOfKeys(ctx context.Context, op *Operation) ([]*Operation, error) {
	keys := []string{op.Key}
	for _, box := range c.boxes {
		if key := box.Key(op.ID); key != op.Key {
			keys = append(keys, key)
		}
	}
	named, err := c.list(ctx, Query{Names: keys})
	return only(named, func(other *Operation) bool { return slices.Contains(keys, other.Key) }), err
}

// compareUnrecorded returns nil if the draft is the action that made the payment.
func (c *Client) compareUnrecorded(d *draft, record *Operation) error {
	binding := ""
	m, _ := parseMark(record.Mark)
	if box := c.boxOfMark(m); box != nil {
		op, err := d.under(box)
		if err != nil {
			return err
		}
		binding = bindingToken(box, op)
	}
	if fields := unrecordedDifferences(record, &d.op, binding); fields != nil {
		return mismatchError(d.op.ID, record, fields)
	}
	return nil
}

// create makes the first revision. It returns a bare ErrConflict if the ID, the key or the Subject is taken.
func (c *Client) create(ctx context.Context, d *draft, e entrance, w way) (*Operation, error) {
	box := c.boxes[0]
	if d.op.SealedRequest == nil {
		m := message{Response{Header: d.req.Header, Body: d.req.Body}, d.req.URL.RawQuery}
		d.op.SealedRequest = sealMessage(box, seal.Request, d.op.ID, &m)
		for _, old := range c.boxes[1:] {
			op, err := d.under(old)
			if err != nil {
				return nil, err
			}
			d.op.oldBindings = append(d.op.oldBindings, bindingToken(old, op))
		}
	}
	handedOver := w.predecessor != nil && w.predecessor.heldForSuccessor
	first := admission{
		holdsSubject: d.op.Subject != "" && !handedOver && w.unrecorded == nil,
		sharesKey:    w.sharesKey,
		sent:         d.sentEarlier(box, &d.op),
		then:         takeOver{record: w.unrecorded, hasRival: w.hasRival},
	}
	if w.unrecorded == nil {
		first.then = e.firstChange(!handedOver && first.sent == nil)
	}
	op, _, err := c.tryUpdate(ctx, &d.op, first)
	switch {
	case err != nil:
		return nil, err
	case w.unrecorded != nil:
		return c.finishTakeOver(ctx, op, w.unrecorded)
	case w.predecessor != nil:
		err = c.finishReplacing(ctx, w.predecessor)
	}
	return op, err
}

// takeOverUnrecorded gives a recorded operation the payment that was made under one of its keys, if there is one.
func (c *Client) takeOverUnrecorded(ctx context.Context, op *Operation) (*Operation, error) {
	owners, err := c.ownersOfKeys(ctx, op)
	if err != nil {
		return op, err
	}
	return c.takeOverAmong(ctx, op, owners)
}

func (c *Client) takeOverAmong(ctx context.Context, op *Operation, owners []*Operation) (_ *Operation, err error) {
	for _, record := range owners {
		if err == nil && record.Unrecorded && record.ReplacedBy == "" && !op.isForeignKey(record) && !op.isAnotherActionThan(record) {
			if op, err = c.change(ctx, op, takeOver{record: record}); err == nil {
				op, err = c.finishTakeOver(ctx, op, record)
			}
		}
	}
	return op, err
}

// finishTakeOver hides the unrecorded payment, and passes on what it has learnt meanwhile.
func (c *Client) finishTakeOver(ctx context.Context, op, record *Operation) (*Operation, error) {
	// If a failover has just lost op, the record is all that holds its Subject.
	op, err := c.reread(ctx, op)
	if err != nil {
		return op, err
	}
	hidden, err := c.change(ctx, record, takenOver{op.ID})
	if err == nil {
		op, err = c.reread(ctx, op) // The failover may also have come between those two steps.
	}
	if err == nil && hidden.Revision > record.Revision+1 {
		op, err = c.change(ctx, op, takeOver{record: hidden})
	}
	if err != nil {
		return op, err
	}
	return op, c.warnSuccessors(ctx, op)
}

// checkTakeOver shows an unrecorded payment again if the operation that took it over is gone.
func (c *Client) checkTakeOver(ctx context.Context, record *Operation) (*Operation, error) {
	if !record.Unrecorded || record.ReplacedBy == "" {
		return record, nil
	}
	op, err := c.find(ctx, record.ReplacedBy)
	if op != nil || err != nil {
		return record, err
	}
	return c.change(ctx, record, takeOverLost{record.ReplacedBy})
}

// repeat returns the operation that the draft's ID was first recorded for, if the
// draft is the same action.
func (c *Client) repeat(ctx context.Context, d *draft, first *Operation) (_ *Operation, err error) {
	if err := c.compare(d, first); err != nil {
		return nil, err
	}
	if first.SharesKey {
		if first, err = c.takeOverUnrecorded(ctx, first); err != nil { // A crash may have cut that short.
			return nil, err
		}
	}
	sent := d.sentEarlier(c.boxNamed(first.secretID), first)
	if sent == nil {
		return first, nil
	}
	if first, err = c.change(ctx, first, *sent); err != nil {
		return nil, err
	}
	return first, c.warnSuccessors(ctx, first)
}

// compare returns nil if the draft repeats the action that first was recorded for.
func (c *Client) compare(d *draft, first *Operation) error {
	if first.canceledUnseen() {
		return nil // The ID is closed to every action.
	}
	box, err := c.boxOf(first)
	if err != nil {
		return err
	}
	repeat, err := d.under(box)
	if err != nil {
		return err
	}
	if d.unreachable != nil {
		repeat.Scope = first.Scope
		repeat.Scope.Subaccount = d.op.Scope.Subaccount
	}
	if fields := first.differences(repeat); fields != nil {
		return mismatchError(first.ID, first, fields)
	}
	return nil
}
