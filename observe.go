package idem

import (
	"context"
	"slices"
)

// Observation says what became of one piece of evidence.
type Observation struct {
	Effect Effect
	// Operations are those that it was applied to, as they now are.
	Operations []*Operation
}

// Observe applies the body of a webhook from the named provider, and returns one
// observation for each event in it that is about an action.
//
// It checks no signature: it is for a body that you have verified, such as one
// from your own queue. Otherwise use [Client.Webhook]. After any error but
// [ErrInvalid], have the event delivered again; a repeat changes nothing.
func (c *Client) Observe(ctx context.Context, provider string, body []byte) ([]Observation, error) {
	p := c.provider(provider)
	if p == nil {
		return nil, newError(ErrInvalid, nil, "no provider is named %q", provider)
	}
	if len(body) > maxEvent {
		return nil, newError(ErrInvalid, nil, "the event has %d bytes; the limit is %d", len(body), maxEvent)
	}
	events, err := p.Events(body)
	if err != nil {
		return nil, newError(ErrInvalid, nil, "the event cannot be read").because(err)
	}
	return c.Apply(ctx, SourceEvent, events)
}

// Apply weighs evidence that you have read yourself, from [SourceEvent] or
// [SourceReport], and returns one observation for each piece. Each needs an ID,
// a Kind and a Scope.API. A batch costs one read of the store for every 2,000 keys,
// marks and references in it.
func (c *Client) Apply(ctx context.Context, source Source, evidence []Evidence) ([]Observation, error) {
	if source != SourceEvent && source != SourceReport {
		return nil, newError(ErrInvalid, nil, "evidence comes from SourceEvent or SourceReport, not %q", source)
	}
	if i := slices.IndexFunc(evidence, func(e Evidence) bool { return e.ID == "" || e.Scope.API == "" }); i >= 0 {
		return nil, newError(ErrInvalid, nil, "evidence %d needs an ID and a Scope.API", i)
	}
	d, err := c.directory(ctx, evidence)
	if err != nil {
		return nil, err
	}
	observations := make([]Observation, len(evidence))
	var early error
	for i := range evidence {
		observations[i].Effect = EffectUnmatched
		if len(d) == 0 {
			continue
		}
		verdicts := match(d, &evidence[i], source)
		if op := c.answerAwaited(verdicts); op != nil && source == SourceEvent {
			early = newError(ErrUnknown, op, "the event may be about %s, whose answer is on its way; deliver it again", op.ID)
			continue
		}
		if observations[i], err = c.enact(ctx, verdicts); err != nil {
			return observations[:i], err
		}
		for _, op := range observations[i].Operations {
			d.put(op)
		}
	}
	return observations, early
}

// answerAwaited returns an operation whose attempt in flight will end an
// ambiguity by itself, sparing a person the review.
func (c *Client) answerAwaited(verdicts []verdict) *Operation {
	for _, v := range verdicts {
		for _, op := range v.ops {
			if v.objection == ReviewAmbiguous && c.Now().Before(op.LeaseUntil) {
				return op
			}
		}
	}
	return nil
}

// maxNames bounds one read of the store.
const maxNames = 2000

// directory reads the operations that any of the evidence names.
func (c *Client) directory(ctx context.Context, evidence []Evidence) (directory, error) {
	names := make([]string, 0, 2*len(evidence))
	add := func(e *Evidence) {
		for _, name := range [...]string{e.Key, e.Mark, e.Ref} {
			if name != "" && checkText("", name, maxName) == nil && !slices.Contains(names[max(len(names)-3, 0):], name) {
				names = append(names, name)
			}
		}
	}
	for i := range evidence {
		add(&evidence[i])
		for j := range evidence[i].Also {
			add(&evidence[i].Also[j])
		}
	}
	d := directory{}
	for batch := range slices.Chunk(names, maxNames) {
		ops, err := c.list(ctx, Query{Names: batch})
		if err != nil {
			return nil, err
		}
		for _, op := range ops {
			d.put(op)
		}
	}
	return d, nil
}

// enact stores the verdicts on one piece of evidence, and reports the weightiest effect.
func (c *Client) enact(ctx context.Context, verdicts []verdict) (Observation, error) {
	order := [...]Effect{EffectUnmatched, EffectRepeated, EffectAgreed, EffectSettled, EffectConflicted}
	o := Observation{Effect: EffectUnmatched}
	for _, v := range verdicts {
		v.tidy()
		for _, op := range v.ops {
			op, effect, err := c.record(ctx, op, &v.fact)
			if err != nil {
				return o, err
			}
			if v.askProvider && effect == EffectAgreed && c.rules(op).Lookup {
				// If this fails, the worker finds the lookup due.
				if op = c.lookup(ctx, []*Operation{op}, inTurn)[0].op; op.State.Settled() {
					effect = EffectSettled
				}
			}
			o.Operations = append(o.Operations, op)
			if slices.Index(order[:], effect) > slices.Index(order[:], o.Effect) {
				o.Effect = effect
			}
		}
	}
	return o, nil
}

// tidy makes what a provider said fit to store.
func (f *fact) tidy() {
	f.ID, f.Ref = storable(f.ID, maxText), storable(f.Ref, maxName)
	f.RequestID, f.Code = storable(f.RequestID, maxName), storable(f.Code, maxName)
}
