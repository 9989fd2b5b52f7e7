package idem

import (
	"context"
	"errors"
	"log/slog"
)

// maxConflicts ends a loop that cannot win, as inside a transaction whose
// snapshot hides the write that came first.
const maxConflicts = 200

// commit is the only place where an operation is written. It stores next in place of
// before, or as a new record if that has no revision yet. It returns a bare
// ErrConflict if another write came first.
func (c *Client) commit(ctx context.Context, before, next *Operation) error {
	from, write := before.State, c.store.Update
	if before.Revision == 0 {
		from, write = "", c.store.Create
	}
	notifier := c.localNotifier()
	reserved := notifier != nil && notifier.reserve(before, next)
	err := write(ctx, next)
	notice := next.Notice
	next.Notice = Notice{}
	if err == nil && (from != next.State || before.Review != next.Review) {
		c.announce(ctx, from, next, next.Review != "" && next.Review != before.Review)
	}
	switch {
	case reserved:
		notifier.handOver(notice, next, err == nil)
	case notifier != nil && notice.Revision != 0:
		notifier.wake()
	}
	if err = bare(err); err == nil || lostRace(err) {
		return err
	}
	return storeError(next.ID, err)
}

func (c *Client) localNotifier() *notifier {
	if c.view != noView {
		return nil
	}
	return c.notifier.Load()
}

func (c *Client) announce(ctx context.Context, from State, op *Operation, flagged bool) {
	if c.view != noView || op.Stage() == StageHidden {
		return
	}
	level, text := slog.LevelDebug, "idem: transition"
	if flagged {
		level, text = slog.LevelWarn, "idem: needs review"
	}
	if c.cfg.Logger.Enabled(ctx, level) {
		c.cfg.Logger.Log(ctx, level, text, "id", op.ID, "provider", op.Provider,
			"from", from, "state", op.State, "review", op.Review, "attempts", op.Attempts)
	}
	if c.cfg.OnTransition != nil {
		_ = c.callHook(ctx, "OnTransition", func() error {
			c.cfg.OnTransition(ctx, from, op.Clone())
			return nil
		})
	}
}

// setting returns what the rules need to know besides op's record.
func (c *Client) setting(ctx context.Context, op *Operation) setting {
	s := setting{timeout: c.cfg.Retry.Timeout}
	if a := c.knownAccount(ctx, op.Provider); a != nil {
		s.terms = a.Provider
	}
	s.now = c.Now()
	return s
}

// tryUpdate stores what the change makes of op, and returns the latest record that it
// knows. It returns a bare ErrConflict if op is out of date.
func (c *Client) tryUpdate(ctx context.Context, op *Operation, ch change) (*Operation, Effect, error) {
	if evidence, ok := ch.(evidenceChange); ok {
		if err := c.readOthers(ctx, op, evidence.base()); err != nil {
			return op, "", err
		}
	}
	next, effect, err := reconcile(op, ch, c.setting(ctx, op))
	if next == nil {
		return op, effect, err
	}
	if err := c.checkStillStored(ctx, op); err != nil {
		return op, "", err
	}
	if err := c.commit(ctx, op, next); err != nil {
		return op, "", err
	}
	return next, effect, nil
}

// checkStillStored returns a bare ErrConflict if op has been held for long, and the store
// no longer has it. The revision alone does not show that: after a failover, another
// write may have taken the number of one that was lost.
func (c *Client) checkStillStored(ctx context.Context, op *Operation) error {
	if op.Revision == 0 || c.Now().Sub(latest(op.Updated, op.listedAt)).Abs() < trustCopyFor {
		return nil
	}
	stored, err := c.find(ctx, op.ID)
	if err == nil && (stored == nil || stored.Revision != op.Revision || !stored.follows(op)) {
		return ErrConflict
	}
	return err
}

// listForWork is list for records that are likely to be written at once.
func (c *Client) listForWork(ctx context.Context, q Query) ([]*Operation, error) {
	now := c.Now()
	ops, err := c.list(ctx, q)
	for _, op := range ops {
		op.listedAt = now
	}
	return ops, err
}

func (c *Client) readOthers(ctx context.Context, op *Operation, f *fact) (err error) {
	f.others = nil
	if q, needed := op.relatedQuery(f); needed {
		f.others, err = c.list(ctx, q)
	}
	return err
}

// bare turns any ErrConflict of the store into the one that lostRace knows.
func bare(err error) error {
	if errors.Is(err, ErrConflict) {
		return ErrConflict
	}
	return err
}

// lostRace tells the store's ErrConflict from an [*Error] with which a rule refuses a change.
func lostRace(err error) bool { return err == ErrConflict } //nolint:errorlint // Only the bare error counts.

// update is tryUpdate, and starts over from the stored record whenever another write came first.
func (c *Client) update(ctx context.Context, op *Operation, ch change) (*Operation, Effect, error) {
	for range maxConflicts {
		next, effect, err := c.tryUpdate(ctx, op, ch)
		if !lostRace(err) {
			return next, effect, err
		}
		if op, err = c.reread(ctx, op); err != nil {
			return op, "", err
		}
	}
	return op, "", storeError(op.ID, errors.New("other writes keep coming first"))
}

// change is update for a caller that needs no effect.
func (c *Client) change(ctx context.Context, op *Operation, ch change) (*Operation, error) {
	op, _, err := c.update(ctx, op, ch)
	return op, err
}

// changeDurably is change for a caller that promises the result. If the change was
// made already, that write may have timed out: a primary then shows a record that its
// synchronous standby lacks, and a failover would lose.
func (c *Client) changeDurably(ctx context.Context, op *Operation, ch change) (*Operation, error) {
	op, err := c.change(ctx, op, ch)
	if err != nil || c.view == dryRunView {
		return op, err
	}
	// No outcome has revision 0, so this changes nothing. But a refused write waits too.
	if err := c.store.Acknowledge(ctx, op.ID, 0); err != nil && !errors.Is(err, ErrConflict) {
		return op, storeError(op.ID, err)
	}
	return op, nil
}

// record stores evidence on op, and warns the operations that it puts in question.
func (c *Client) record(ctx context.Context, op *Operation, evidence evidenceChange) (*Operation, Effect, error) {
	f := evidence.base()
	f.sealed = c.sealResponse(op, f.Response)
	op, effect, err := c.update(ctx, op, evidence)
	if err == nil {
		err = c.warnSuccessors(ctx, op)
	}
	return op, effect, err
}

// reread returns the stored record, or seen itself beside an error. If the store has
// lost a write that the caller has seen, it puts the record in doubt first.
func (c *Client) reread(ctx context.Context, seen *Operation) (*Operation, error) {
	for try := range maxConflicts {
		stored, err := c.find(ctx, seen.ID)
		if err != nil {
			return seen, newError(ErrUnknown, nil, "could not read %s again", seen.ID).because(err)
		}
		if stored != nil && stored.follows(seen) {
			return stored, nil
		}
		loss := lostWrite{seen: seen}
		if stored == nil {
			if loss.hasRival, err = c.replaceAgain(ctx, seen); err != nil {
				return seen, err
			}
			stored = seen.Clone()
			stored.Revision, loss.displaced = 0, try > 0
		}
		repaired, _, err := c.tryUpdate(ctx, stored, loss)
		if err == nil {
			return repaired, nil
		}
		if !lostRace(err) {
			return seen, err
		}
	}
	return seen, storeError(seen.ID, errors.New("the store has lost a write, and other writes keep coming first"))
}
