package memstore_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
)

var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func TestConformance(t *testing.T) {
	idemtest.TestStore(t, func(*testing.T) idem.Store { return memstore.New() })
}

func TestLongListingsStayInOrderAsTheyGrowAndShrink(t *testing.T) {
	store, random := memstore.New(), rand.New(rand.NewPCG(1, 2))
	ops := make([]*idem.Operation, 3000)
	for i := range ops {
		ops[i] = inFlight(i)
		ops[i].NextAt = epoch.Add(time.Duration(random.IntN(500)) * time.Second)
		require.NoError(t, store.Create(t.Context(), ops[i]))
	}
	q := idem.Query{WorkDue: epoch.Add(time.Hour), Limit: 170}
	slices.SortFunc(ops, func(a, b *idem.Operation) int { return q.Cursor(a).Compare(q.Cursor(b)) })
	for len(ops) > 0 {
		// Taking out a run of neighbours empties whole chunks.
		from := random.IntN(max(1, len(ops)-700))
		to := min(len(ops), from+700)
		for _, op := range ops[from:to] {
			require.NoError(t, store.Update(t.Context(), settle(op)))
		}
		ops = slices.Delete(ops, from, to)
		for _, q.Descending = range []bool{false, true} {
			var got []*idem.Operation
			for q.After = (idem.Cursor{}); ; q.After = q.Cursor(got[len(got)-1]) {
				page, err := store.List(t.Context(), q)
				require.NoError(t, err)
				if got = append(got, page...); len(page) == 0 {
					break
				}
			}
			if q.Descending {
				slices.Reverse(got)
			}
			require.True(t, slices.EqualFunc(got, ops, func(a, b *idem.Operation) bool { return a.ID == b.ID }))
		}
	}
}

// Reading a record allocates, so allocations count the records that were looked at.
func TestQueriesCostWhatTheyReturn(t *testing.T) {
	const stored = 5000
	store := memstore.New()
	for i := range stored {
		op := inFlight(i)
		require.NoError(t, store.Create(t.Context(), op))
		if i%1000 != 999 {
			require.NoError(t, store.Update(t.Context(), settle(op)))
		}
	}
	late, middle := epoch.Add(time.Hour), idem.Cursor{At: inFlight(stored / 2).Created, ID: "op"}
	for name, q := range map[string]idem.Query{
		"work":        {WorkDue: late},
		"news":        {NewsDue: late, After: middle, Limit: 5},
		"no news yet": {NewsDue: epoch.Add(-time.Hour)},
		"unfinished":  {Unfinished: true},
		"review":      {UnderReview: true},
		"open states": {States: []idem.State{idem.Unknown}},
		"names":       {Names: []string{"key-7", "ref-op-4000"}},
		"subject":     {Subject: "absent"},
		"search":      {Search: "acct_1", Descending: true, After: middle, Limit: 5},
		"page":        {After: middle, Limit: 5},
		"period":      {From: middle.At, Before: middle.At.Add(5 * time.Millisecond)},
	} {
		allocations := testing.AllocsPerRun(1, func() {
			_, err := store.List(t.Context(), q)
			require.NoError(t, err)
		})
		require.Less(t, allocations, 300.0, name)
	}
}

func inFlight(i int) *idem.Operation {
	at := epoch.Add(time.Duration(i) * time.Millisecond)
	op := &idem.Operation{
		Intent: idem.Intent{ID: fmt.Sprint("op-", i), Key: fmt.Sprint("key-", i), Target: "acct_1", Provider: "stripe"},
		State:  idem.Unknown, Revision: 1, Created: at, NextAt: at.Add(time.Minute), History: []idem.Entry{{At: at}},
	}
	op.Mark, op.SealedRequest = op.Key, make([]byte, 300)
	return op
}

var response = make([]byte, 600)

func settle(op *idem.Operation) *idem.Operation {
	op.Revision, op.State, op.ProviderRef = 2, idem.Succeeded, "ref-"+op.ID
	op.NextAt, op.TellAt, op.SealedRequest, op.SealedResponse = time.Time{}, op.Created, nil, response
	return op
}

func BenchmarkCreateAndUpdate(b *testing.B) {
	store, ctx := memstore.New(), b.Context()
	for i := 0; b.Loop(); i++ {
		op := inFlight(i)
		if store.Create(ctx, op) != nil || store.Update(ctx, settle(op)) != nil {
			b.Fatal("a write failed")
		}
	}
}
