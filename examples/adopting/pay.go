package adopting

import (
	"context"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stripe/stripe-go/v85"

	"github.com/idem/idem"
)

// Attempt is a row of the shop's own database, committed before Pay is called.
type Attempt struct {
	ID, Order, PaymentMethod string
	Cents                    int64
	Previous                 string    // the attempt that this one follows, if idem recorded it
	OldKey                   string    // the key that the old code uses for this row
	OldSince                 time.Time // the row's creation, if the old code may have sent it
}

// Pay charges an attempt at most once, however often it is called.
func (s *Shop) Pay(ctx context.Context, a Attempt) (Status, *stripe.PaymentIntent, error) {
	intent := idem.Intent{
		ID:       "pay/" + a.ID,
		Subject:  "order/" + a.Order,
		Amount:   decimal.New(a.Cents, -2), // dollars, not cents
		Currency: "USD",

		Key:       a.OldKey,
		SentSince: a.OldSince,
	}
	if a.Previous != "" {
		intent.Replaces = "pay/" + a.Previous
	}
	ctx = idem.WithIntent(ctx, intent)
	payment, err := s.Stripe.V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{
		Amount:        stripe.Int64(a.Cents),
		Currency:      stripe.String("usd"),
		PaymentMethod: stripe.String(a.PaymentMethod),
		Confirm:       stripe.Bool(true),
	})
	return status(ctx), payment, err
}

// Refund gives back part of a payment. The id is that of the shop's own refund row.
func (s *Shop) Refund(ctx context.Context, id, paymentID string, cents int64) (Status, error) {
	intent := idem.Intent{
		ID:         "refund/" + id,
		Subject:    "refunds/" + paymentID, // not the order's, which the payment keeps
		Repeatable: true,
		Amount:     decimal.New(cents, -2),
		Currency:   "USD",
	}
	ctx = idem.WithIntent(ctx, intent)
	_, err := s.Stripe.V1Refunds.Create(ctx, &stripe.RefundCreateParams{
		PaymentIntent: stripe.String(paymentID),
		Amount:        stripe.Int64(cents),
	})
	return status(ctx), err
}
