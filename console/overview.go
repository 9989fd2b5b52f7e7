package console

import (
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/idem/idem"
)

// overview holds the figures above the queue. They are counted in the pass that
// reads its rows, so the two always agree.
type overview struct {
	Review, Unknown, Accepted, Ready, Closing int

	Money     map[string]decimal.Decimal
	Providers map[string]bool
	ages      []bar
}

// bar counts the doubts that are younger than its limit, and no earlier bar's.
type bar struct {
	Label     string
	limit     time.Duration
	N, Height int
}

func newOverview() *overview {
	const day = 24 * time.Hour
	return &overview{Money: map[string]decimal.Decimal{}, Providers: map[string]bool{}, ages: []bar{
		{Label: "<1h", limit: time.Hour}, {Label: "1–6h", limit: 6 * time.Hour}, {Label: "6–24h", limit: day},
		{Label: "1–3d", limit: 3 * day}, {Label: "3–7d", limit: 7 * day}, {Label: ">7d"},
	}}
}

func (o *overview) count(op *idem.Operation, now time.Time) {
	o.Providers[op.Provider] = true
	switch {
	case op.Review != "":
		o.Review++
	case op.State == idem.Unknown:
		o.Unknown++
		if left := op.WindowCloses.Sub(now); left > 0 && left <= time.Hour {
			o.Closing++
		}
	case op.State == idem.Accepted:
		o.Accepted++
	default:
		o.Ready++
	}
	if !op.InDoubt() {
		return
	}
	if !op.Amount.IsZero() {
		o.Money[op.Currency] = o.Money[op.Currency].Add(op.Amount.Abs())
	}
	age := now.Sub(waitingSince(op))
	o.ages[slices.IndexFunc(o.ages, func(b bar) bool { return age < b.limit || b.limit == 0 })].N++
}

// Ages returns the bars of the chart, with heights in percent.
func (o *overview) Ages() []bar {
	most := slices.MaxFunc(o.ages, func(a, b bar) int { return a.N - b.N }).N
	for i, b := range o.ages {
		if b.N > 0 {
			o.ages[i].Height = max(100*b.N/most, 6) // one among thousands must still show
		}
	}
	return o.ages
}
