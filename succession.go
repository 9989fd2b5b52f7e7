package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// holder returns the operation that has taken the subject, or nil.
func (c *Client) holder(ctx context.Context, subject string) (*Operation, error) {
	if subject == "" {
		return nil, nil
	}
	// The holder is nearly always the latest on its subject.
	for op, err := range c.All(ctx, Query{Subject: subject, Descending: true, Limit: 50}) {
		if err != nil || op.HoldsSubject {
			return op, err
		}
	}
	return nil, nil
}

// claim takes the place of the operation that op replaces.
func (c *Client) claim(ctx context.Context, op *Operation) error {
	old, err := c.Get(ctx, op.Replaces)
	if errors.Is(err, ErrNotFound) {
		return newError(ErrUnresolved, nil, "%s cannot replace %s: there is no such operation; nothing was sent", op.ID, op.Replaces)
	} else if err != nil {
		return err
	}
	_, err = c.update(ctx, old, func(old *Operation) (*Operation, error) {
		return replace(old, op.ID, c.rules(old), c.Now())
	})
	return err
}

// passSubject gives a subject that was just let go to an earlier operation that
// turned out to need it while it was taken. q selects the candidates.
func (c *Client) passSubject(ctx context.Context, q Query) error {
	for op, err := range c.All(ctx, q) {
		if err != nil || op.HoldsSubject {
			return err
		}
		if op.wantsSubject() {
			_, err = c.update(ctx, op, c.touch)
			return err
		}
	}
	return nil
}

// warnSuccessors sets Review on whatever took op's place, and so on down the
// line, once op turns out to have executed after all, or may have. It can be
// repeated, so the worker makes up for a crash before it tells the handler.
func (c *Client) warnSuccessors(ctx context.Context, op *Operation) error {
	// A replacement can lead back to op by its Subject, so each is visited once.
	line := []*Operation{op}
	for i := 0; i < len(line); i++ {
		op := line[i]
		successors, err := c.successors(ctx, op)
		if err != nil {
			return err
		}
		for _, successor := range successors {
			// Under one mark, or on one object, the evidence is most likely the
			// successor's own. A resend will tell, and must not be blocked.
			sameMark := op.Review == ReviewAmbiguous && op.Mark != "" && successor.Mark == op.Mark
			if (successor.Kind == op.Kind && (sameMark || successor.actsOn(op.ProviderRef))) ||
				slices.ContainsFunc(line, func(seen *Operation) bool { return seen.ID == successor.ID }) {
				continue
			}
			warning := fact{source: SourceIdem, objection: ReviewPredecessor, note: op.ID + " may have executed"}
			warning.ID = fmt.Sprint(op.ID, " ", cmp.Or(op.Flagged, op.Since).UnixMicro())
			if successor, _, err = c.recordAlone(ctx, successor, &warning); err != nil {
				return err
			}
			line = append(line, successor)
		}
	}
	return nil
}

// successors returns what was admitted in the belief that op had no effect, if
// that belief is shaken: its replacement, and the holder of its Subject.
func (c *Client) successors(ctx context.Context, op *Operation) (found []*Operation, err error) {
	if op.State != Succeeded && (!op.State.void() || !op.contested()) {
		return nil, nil
	}
	if op.ReplacedBy != "" {
		if replacement, err := c.Get(ctx, op.ReplacedBy); err == nil {
			found = append(found, replacement)
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	// What is only a link in a chain of replacements has no claim of its own on the Subject.
	if op.wantsSubject() && !op.HoldsSubject && !op.Repeatable && op.Review != ReviewPredecessor {
		var holder *Operation
		if holder, err = c.holder(ctx, op.Subject); holder != nil {
			found = append(found, holder)
		}
	}
	return found, err
}
