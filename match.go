package idem

import (
	"slices"
	"strings"
)

// directory finds operations by their key, mark and provider reference.
type directory map[string][]*Operation

// put adds op, or brings it up to date.
func (d directory) put(op *Operation) {
	for _, name := range [...]string{op.Key, op.Mark, op.ProviderRef} {
		if i := slices.IndexFunc(d[name], func(o *Operation) bool { return o.ID == op.ID }); i >= 0 {
			d[name][i] = op
		} else if name != "" {
			d[name] = append(d[name], op)
		}
	}
}

func (e *Evidence) byKey(op *Operation) bool { return e.Key == op.Key }
func (e *Evidence) byRef(op *Operation) bool { return e.Ref != "" && e.Ref == op.ProviderRef }

func (e *Evidence) byMark(op *Operation) bool {
	return e.Mark != "" && e.Mark == op.Mark && (e.Parent == "" || op.Mark == op.Key || op.actsOn(e.Parent))
}

func (op *Operation) actsOn(ref string) bool {
	return ref != "" && strings.Contains(op.URL, "/"+ref+"/")
}

// named returns the operations at e's API that e names, oldest first.
func (d directory) named(e *Evidence) []*Operation {
	ops := only(slices.Concat(d[e.Key], d[e.Mark], d[e.Ref]), func(op *Operation) bool {
		return op.Scope.API == e.Scope.API && (e.byKey(op) || e.byMark(op) || e.byRef(op))
	})
	slices.SortFunc(ops, func(a, b *Operation) int { return Cursor{a.Created, a.ID}.Compare(Cursor{b.Created, b.ID}) })
	return slices.CompactFunc(ops, func(a, b *Operation) bool { return a.ID == b.ID })
}

// verdict is a fact, and the operations that it is to be applied to.
type verdict struct {
	ops []*Operation
	fact
}

// match decides which operations an event, row or lookup hit is about. One that
// picks out no single operation settles nothing, and sets Review instead.
func match(d directory, event *Evidence, source Source) []verdict {
	var verdicts, misfits []verdict
	for _, e := range append([]Evidence{*event}, event.Also...) {
		e.ID, e.Also = event.ID, nil
		named := d.named(&e)
		v := verdict{fact: fact{Evidence: e, source: source}}
		v.ops = only(named, func(op *Operation) bool { return op.Kind == e.Kind && e.fitsScope(op) })
		switch keyed := only(v.ops, e.byKey); {
		case len(v.ops) == 0:
			if v.misfit(named); len(v.ops) > 0 {
				misfits = append(misfits, v)
			}
			continue
		case len(keyed) > 0:
			v.ops = keyed
		case e.Shared:
			v.pickLatest()
		default:
			v.pickOne()
		}
		verdicts = append(verdicts, v)
	}
	if len(verdicts) == 0 {
		return misfits
	}
	return pickKind(verdicts)
}

// pickKind is for a mark that fits operations of several kinds. Unless its object
// is shared, the event is about only one of them.
func pickKind(verdicts []verdict) []verdict {
	rival := func(v verdict) bool { return v.Mark != "" && !v.Shared }
	byMarkAlone := func(v verdict) bool { return rival(v) && !v.byKey(v.ops[0]) && !v.byRef(v.ops[0]) }
	rivals := slices.DeleteFunc(slices.Clone(verdicts), func(v verdict) bool { return !rival(v) })
	if len(rivals) < 2 {
		return verdicts
	}
	if len(slices.DeleteFunc(rivals, byMarkAlone)) > 0 {
		return slices.DeleteFunc(verdicts, byMarkAlone)
	}
	for i, v := range verdicts {
		if rival(v) {
			verdicts[i].ambiguous()
		}
	}
	return verdicts
}

// pickOne trusts the provider's reference over a mark, which a caller may reuse.
func (v *verdict) pickOne() {
	if byRef := only(v.ops, v.byRef); len(byRef) > 0 {
		v.ops = byRef
	}
	if len(v.ops) > 1 {
		v.ambiguous()
	}
}

func (v *verdict) ambiguous() {
	if v.Outcome == OutcomeUnknown {
		return
	}
	if v.Outcome == OutcomeDeclined {
		// A refusal cannot unsettle what had no effect, or is known as another object.
		atStake := only(v.ops, func(op *Operation) bool { return !op.State.void() && !op.otherRef(&v.Evidence) })
		if len(atStake) == 0 {
			v.noteOnly()
			return
		}
		v.ops = atStake
	}
	v.objection, v.note = ReviewAmbiguous, "the evidence names several operations"
}

// noteOnly keeps the evidence in the history, without believing it.
func (v *verdict) noteOnly() { v.Outcome, v.Response = OutcomeUnknown, nil }

// pickLatest gives the state of a shared object to the one operation on it that
// has not failed, or failing that to the last one.
func (v *verdict) pickLatest() {
	all := v.ops
	live := only(all, func(op *Operation) bool { return !op.State.void() })
	open := only(live, func(op *Operation) bool { return !op.State.Settled() })
	switch {
	case len(live) == 0:
		v.ops = all[len(all)-1:]
	case len(open) == 0:
		// What becomes of the object later, such as an authorisation that lapses,
		// does not undo the action.
		v.ops = live[len(live)-1:]
		v.noteOnly()
	case len(live) > 1:
		v.ops, v.objection, v.note = open, ReviewAmbiguous, "several operations act on this object"
	case v.Outcome == OutcomeDeclined && v.source != SourceLookup && (len(all) > 1 || !v.byMark(open[0])):
		// Unless the operation made the object, this may be late news of an earlier
		// try, ours or the customer's. Only the present state can tell.
		v.ops, v.askProvider = open, true
		v.noteOnly()
	default:
		v.ops = open
	}
}

// misfit picks the operations that evidence of another kind or scope puts in
// question. A payment's reference also stands on its refunds, and one request
// raises events of many kinds, so neither of those is a reason.
func (v *verdict) misfit(named []*Operation) {
	v.objection, v.note = ReviewMismatch, "the evidence is for another kind of action, account or mode"
	v.ops = only(named, func(op *Operation) bool {
		switch {
		case v.Outcome == OutcomeUnknown:
			return false
		case op.Kind != v.Kind:
			return !v.Shared && !op.State.Settled() && (v.byRef(op) || (v.byMark(op) && op.ProviderRef == ""))
		}
		return !op.State.Settled() || v.byKey(op) || v.byRef(op) || op.Mark == op.Key
	})
}

func only(ops []*Operation, keep func(*Operation) bool) []*Operation {
	var kept []*Operation
	for _, op := range ops {
		if keep(op) {
			kept = append(kept, op)
		}
	}
	return kept
}
