package idem

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shopspring/decimal"
)

// Stats describes the operations that are open or under review. Its cost does not
// depend on how many are finished: count those with [Config.OnTransition].
type Stats struct {
	// At is the client's time when they were read.
	At time.Time
	// Counts is sorted, and has no zeros.
	Counts []Count
	// InDoubt adds up, by currency and without their signs, the amounts of the
	// operations that are [Operation.InDoubt].
	InDoubt map[string]decimal.Decimal
	// OldestDoubt is when the oldest of those came into doubt, or zero.
	OldestDoubt time.Time
	// WindowsClosing counts Unknown operations whose last chance of a resend is within an hour.
	WindowsClosing int
}

// Count is the number of operations with one provider, state and reason for review.
type Count struct {
	Provider string
	State    State
	Review   Review
	N        int
}

// Stats reads the present figures.
func (c *Client) Stats(ctx context.Context) (Stats, error) {
	stats := Stats{At: c.Now(), InDoubt: map[string]decimal.Decimal{}}
	counts := map[Count]int{}
	for op, err := range c.All(ctx, Query{Unfinished: true}) {
		if err != nil {
			return Stats{}, err
		}
		counts[Count{Provider: op.Provider, State: op.State, Review: op.Review}]++
		if !op.InDoubt() {
			continue
		}
		if !op.Amount.IsZero() {
			stats.InDoubt[op.Currency] = stats.InDoubt[op.Currency].Add(op.Amount.Abs())
		}
		since := op.Flagged
		if op.State == Unknown {
			since = op.Since
			if left := op.WindowCloses.Sub(stats.At); left <= time.Hour && mayResend(op, c.rules(op), stats.At) {
				stats.WindowsClosing++
			}
		}
		stats.OldestDoubt = earliest(stats.OldestDoubt, since)
	}
	stats.Counts = slices.SortedFunc(maps.Keys(counts), func(a, b Count) int {
		return cmp.Or(cmp.Compare(a.Provider, b.Provider), cmp.Compare(a.State, b.State), cmp.Compare(a.Review, b.Review))
	})
	for i, key := range stats.Counts {
		stats.Counts[i].N = counts[key]
	}
	return stats, nil
}
