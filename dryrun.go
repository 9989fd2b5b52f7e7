package idem

import (
	"context"
	"errors"
	"slices"
)

// DryRun shows what evidence and decisions would do, and stores nothing. Each
// call sees what the earlier ones would have changed. It is for one goroutine.
type DryRun struct{ client *Client }

// DryRun starts a dry run.
func (c *Client) DryRun() DryRun {
	return DryRun{c.quietlyOn(&overlay{Store: c.cfg.Store, changed: map[string]*Operation{}, byRef: map[string][]string{}})}
}

// Apply is [Client.Apply].
func (d DryRun) Apply(ctx context.Context, source Source, evidence []Evidence) ([]Observation, error) {
	return d.client.Apply(ctx, source, evidence)
}

// Resolve is [Client.Resolve].
func (d DryRun) Resolve(ctx context.Context, id string, decision Decision) (*Operation, error) {
	return d.client.Resolve(ctx, id, decision)
}

// overlay keeps updates in memory. It answers only the queries that Apply and
// Resolve make: by names and by subject.
type overlay struct {
	Store
	changed map[string]*Operation
	byRef   map[string][]string // IDs, since the store may not know the reference yet
}

func (o *overlay) Create(context.Context, *Operation) error {
	return errors.New("a dry run creates nothing")
}

func (o *overlay) Update(_ context.Context, op *Operation) error {
	if earlier := o.changed[op.ID]; earlier != nil && earlier.Revision != op.Revision-1 {
		return ErrConflict
	}
	o.changed[op.ID] = op.Clone()
	if op.ProviderRef != "" && !slices.Contains(o.byRef[op.ProviderRef], op.ID) {
		o.byRef[op.ProviderRef] = append(o.byRef[op.ProviderRef], op.ID)
	}
	return nil
}

func (o *overlay) Get(ctx context.Context, id string) (*Operation, error) {
	if op := o.changed[id]; op != nil {
		return op.Clone(), nil
	}
	return o.Store.Get(ctx, id)
}

func (o *overlay) List(ctx context.Context, q Query) ([]*Operation, error) {
	ops, err := o.Store.List(ctx, q)
	for i, op := range ops {
		if changed := o.changed[op.ID]; changed != nil {
			ops[i] = changed.Clone()
		}
	}
	for _, name := range q.Names {
		for _, id := range o.byRef[name] {
			ops = append(ops, o.changed[id].Clone()) // a directory takes it twice without harm
		}
	}
	return ops, err
}
