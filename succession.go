package idem

import (
	"context"
	"errors"
	"slices"
)

// This file reads and changes the operations around one that is about to be sent.
// The rules are in related.go.

// readRelated reads the operations that could stand in op's way. Its cost does not
// grow with the number of finished operations on the Subject.
func (c *Client) readRelated(ctx context.Context, op *Operation) (rel related, err error) {
	if op.Subject != "" {
		subjects := []string{op.Subject}
		for _, box := range c.boxes {
			subjects = append(subjects, unrecordedPrefix+subjectToken(box, op.Subject))
		}
		claims, err := c.list(ctx, Query{ClaimsOn: subjects})
		if err != nil {
			return rel, err
		}
		for _, other := range claims {
			rel.claims = append(rel.claims, c.relative(ctx, other))
		}
	}
	for id := op.Replaces; id != "" && len(rel.predecessors) < maxPredecessors; {
		earlier, err := c.find(ctx, id)
		if earlier == nil {
			return rel, err
		}
		rel.predecessors = append(rel.predecessors, c.relative(ctx, earlier))
		id = earlier.Replaces
	}
	return rel, nil
}

func (c *Client) relative(ctx context.Context, op *Operation) relative {
	return relative{op, c.setting(ctx, op).rules(op)}
}

// maxClearings bounds how often the related operations may change under one call.
const maxClearings = 5

// clearRelated returns nil once no other operation stands in op's way. It claims the
// predecessor's place and, before a send, closes what a customer could still pay.
// It returns the predecessor, if there is one. A refusal is a [*conflict].
func (c *Client) clearRelated(ctx context.Context, op *Operation, sends bool) (predecessor *Operation, err error) {
	for range maxClearings {
		rel, err := c.readRelated(ctx, op)
		if err != nil {
			return nil, err
		}
		if len(rel.predecessors) > 0 {
			predecessor = rel.predecessors[0].Operation
			if predecessor, err = c.catchUpOnPredecessor(ctx, op, predecessor); err != nil {
				return nil, err
			}
			if predecessor, err = c.lookBeforeTakeOver(ctx, op, predecessor); err != nil {
				return nil, err
			}
			rel.predecessors[0].Operation = predecessor
		}
		todo, refusal := checkRelated(op, rel, c.Now())
		if refusal != nil {
			return nil, c.refuse(ctx, op, refusal)
		}
		if todo.toReplace != nil {
			if predecessor, err = c.change(ctx, predecessor, replace{op}); err != nil {
				return nil, err
			}
		}
		if !sends || len(todo.toClose) == 0 {
			return predecessor, nil
		}
		for _, other := range todo.toClose {
			if other.ID == op.Replaces {
				other = predecessor
			}
			if other, err = c.closeOffer(ctx, other); err != nil {
				err = newError(ErrUnresolved, other, "the customer can still pay %s, which could not be closed; %s was not sent", other.ID, op.ID).because(err)
				return nil, &conflict{other, err}
			}
		}
	}
	return nil, newError(ErrUnresolved, nil, "the operations before %s keep changing; nothing was sent", op.ID)
}

// catchUpOnPredecessor is catchUpOn. A transaction reads no log, so it may have canceled a
// predecessor that had been sent. Only in op's own account has op's catching up shown that.
func (c *Client) catchUpOnPredecessor(ctx context.Context, op, predecessor *Operation) (*Operation, error) {
	sameLog := predecessor.Provider == op.Provider && predecessor.Scope == op.Scope
	if predecessor.State != Canceled || predecessor.ReplacedBy != op.ID || sameLog {
		return c.catchUpOn(ctx, predecessor)
	}
	predecessor, err := c.catchUp(ctx, predecessor)
	if err != nil {
		return predecessor, err
	}
	return c.reread(ctx, predecessor)
}

// lookBeforeTakeOver reads an object that op is about to take over. Nothing is closed
// then, so only this shows that the customer has paid and the event has yet to come.
func (c *Client) lookBeforeTakeOver(ctx context.Context, op, predecessor *Operation) (*Operation, error) {
	takesOver := predecessor.Payable && predecessor.ReplacedBy == "" && op.continues(predecessor)
	if !takesOver || c.view != noView || !c.setting(ctx, predecessor).rules(predecessor).Lookup {
		return predecessor, nil
	}
	found := c.lookUpOne(ctx, predecessor) // If the provider cannot be asked, it still lets the object be paid only once.
	return found.op, found.err
}

// refuse takes back the claim of a new operation whose predecessor turned out to be paid.
func (c *Client) refuse(ctx context.Context, op *Operation, refusal *conflict) error {
	if op.Revision == 0 && refusal.with != nil && refusal.with.ReplacedBy == op.ID {
		// If this fails, the claim only keeps a paid operation from being replaced.
		if _, err := c.change(ctx, refusal.with, abandonReplacement{op.ID}); c.onlyInTx(err) != nil {
			return err
		}
	}
	return refusal
}

// replaceAgain claims the predecessor of a payment that the store had forgotten. The
// payment is made, so a refusal changes nothing about it. hasRival says that another
// forgotten payment has replaced the same operation.
func (c *Client) replaceAgain(ctx context.Context, op *Operation) (hasRival bool, err error) {
	if op.Replaces == "" {
		return false, nil
	}
	predecessor, err := c.find(ctx, op.Replaces)
	if predecessor == nil && err == nil {
		// It is forgotten too, and a repeat of it must not be sent.
		predecessor, err = c.Cancel(ctx, op.Replaces)
	}
	if err == nil {
		predecessor, err = c.change(ctx, predecessor, replace{op})
		if errors.Is(err, ErrUnresolved) && predecessor.wentOnWithout(op) {
			hasRival = predecessor.hasForgottenReplacementBesides(op)
			_, err = c.change(ctx, predecessor, obstacle{
				stops: true, replacedBy: op.ID, id: forgottenReplacement + op.ID, note: op.ID + " replaces it, and may have executed",
			})
		}
	}
	if errors.Is(err, ErrUnresolved) || errors.Is(err, ErrExecuted) || errors.Is(err, ErrPending) {
		err = nil
	}
	return hasRival, err
}

// finishReplacing is for when the successor has been recorded. A failure must not
// strand an attempt that has begun, and the next check or the worker makes up for it.
func (c *Client) finishReplacing(ctx context.Context, predecessor *Operation) (err error) {
	if predecessor.heldForSuccessor {
		predecessor, err = c.change(ctx, predecessor, releaseSubject{})
	} else {
		predecessor, err = c.reread(ctx, predecessor)
	}
	if err == nil {
		// Evidence against it may have come while there was nobody to warn.
		err = c.warnSuccessors(ctx, predecessor)
	}
	return c.onlyInTx(err)
}

// closeOffer makes sure that op's customer can no longer pay it, or finds that they have.
func (c *Client) closeOffer(ctx context.Context, op *Operation) (*Operation, error) {
	if !op.Payable && !op.waitsForCustomer() {
		return op, nil
	}
	if a := c.knownAccount(ctx, op.Provider); a != nil && !a.Terms(op).Close {
		return c.change(ctx, op, supersede{})
	}
	l, err := c.linkTo(ctx, op.Provider, op.Scope)
	if err != nil {
		return op, err
	}
	var sameObject []*Operation
	if op.ProviderRef != "" && op.State.Settled() {
		if sameObject, err = c.list(ctx, Query{Names: []string{op.ProviderRef}}); err != nil {
			return op, err
		}
	}
	if laterTryOn(op, sameObject) != nil {
		return c.change(ctx, op, supersede{})
	}
	object := Evidence{Outcome: OutcomeDeclined, Ref: op.ProviderRef} // what a dry run expects
	if c.view == noView {
		if object, err = l.Close(ctx, c.sender(l), op); err != nil {
			return op, err
		}
	}
	closed := lookupResult{fact: fact{Evidence: asHit(object), source: SourceLookup, fromClosing: true}}
	op, _, err = c.record(context.WithoutCancel(ctx), op, &closed)
	return op, err
}

// warnSuccessors tells a person about whatever took op's place, and so on down the
// line, once op turns out to have executed after all, or may have. It can be
// repeated, so the worker makes up for a crash before it calls the handler.
func (c *Client) warnSuccessors(ctx context.Context, op *Operation) error {
	// A replacement can lead back to op by its Subject, so each is visited once.
	line := []*Operation{op}
	for i := 0; i < len(line); i++ {
		successors, err := c.successors(ctx, line[i])
		if err != nil {
			return err
		}
		for _, successor := range successors {
			warning, needed := warningFor(successor, line[i])
			visited := slices.ContainsFunc(line, func(seen *Operation) bool { return seen.ID == successor.ID })
			if !needed || visited {
				continue
			}
			if successor, err = c.change(ctx, successor, warning); err != nil {
				return err
			}
			line = append(line, successor)
		}
	}
	return nil
}

// successors returns what was admitted in the belief that op had no effect, if that
// belief is shaken: its replacement, and what has taken its Subject.
func (c *Client) successors(ctx context.Context, op *Operation) ([]*Operation, error) {
	if !op.mayHaveExecutedAfterAll() || op.Unrecorded {
		return nil, nil
	}
	var found []*Operation
	if op.ReplacedBy != "" {
		replacement, err := c.find(ctx, op.ReplacedBy)
		if err != nil {
			return nil, err
		}
		if replacement != nil {
			found = append(found, replacement)
		}
	}
	if !op.mayHaveLostSubject() {
		return found, nil
	}
	claims, err := c.list(ctx, Query{ClaimsOn: []string{op.Subject}})
	tookIt := func(other *Operation) bool {
		// A record that took over a forgotten payment is younger than that payment.
		mayBeLater := other.Created.After(op.Created) || op.tookOver()
		return other.HoldsSubject || !other.State.Settled() || (other.State == Succeeded && mayBeLater)
	}
	return append(found, only(claims, tookIt)...), err
}
