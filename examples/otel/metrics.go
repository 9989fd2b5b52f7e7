package main

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/idem/idem"
)

// countTransitions returns a Config.OnTransition. Its attributes have few values:
// an ID or a target would make a time series of each operation.
func countTransitions(meter metric.Meter) (func(context.Context, idem.State, *idem.Operation), error) {
	counter, err := meter.Int64Counter("idem.transitions", metric.WithUnit("{transition}"),
		metric.WithDescription("Changes of an operation's state or reason for review."))
	return func(ctx context.Context, from idem.State, op *idem.Operation) {
		counter.Add(ctx, 1, describe(op.Provider, op.State, op.Review), metric.WithAttributes(attribute.String("from", string(from))))
	}, err
}

// observeStats reads Client.Stats once for each collection. The gauges describe
// the store, which all pods share, so take their maximum and not their sum.
func observeStats(meter metric.Meter, client *idem.Client) error {
	unfinished, unfinishedErr := meter.Int64ObservableGauge("idem.unfinished", metric.WithUnit("{operation}"),
		metric.WithDescription("Operations that are open or under review."))
	review, reviewErr := meter.Int64ObservableGauge("idem.under_review", metric.WithUnit("{operation}"),
		metric.WithDescription("Operations that need a person. Alert above zero."))
	closing, closingErr := meter.Int64ObservableGauge("idem.windows_closing", metric.WithUnit("{operation}"),
		metric.WithDescription("Operations in doubt that can be resent for less than another hour."))
	age, ageErr := meter.Float64ObservableGauge("idem.doubt.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest doubt."))
	amount, amountErr := meter.Float64ObservableGauge("idem.doubt.amount",
		metric.WithDescription("Money that may or may not have moved, in major units."))
	if err := errors.Join(unfinishedErr, reviewErr, closingErr, ageErr, amountErr); err != nil {
		return err
	}
	_, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		stats, err := client.Stats(ctx)
		if err != nil {
			return err // A gap, because zeros would say that all is well.
		}
		var underReview int64
		for _, c := range stats.Counts {
			o.ObserveInt64(unfinished, int64(c.N), describe(c.Provider, c.State, c.Review))
			if c.Review != "" {
				underReview += int64(c.N)
			}
		}
		o.ObserveInt64(review, underReview)
		o.ObserveInt64(closing, int64(stats.WindowsClosing))
		var seconds float64
		if !stats.OldestDoubt.IsZero() {
			seconds = stats.At.Sub(stats.OldestDoubt).Seconds()
		}
		o.ObserveFloat64(age, seconds)
		for currency, sum := range stats.InDoubt {
			// A float will do for a chart, and for nothing else.
			o.ObserveFloat64(amount, sum.InexactFloat64(), metric.WithAttributes(attribute.String("currency", currency)))
		}
		return nil
	}, unfinished, review, closing, age, amount)
	return err
}

func describe(provider string, state idem.State, review idem.Review) metric.MeasurementOption {
	return metric.WithAttributes(
		attribute.String("provider", provider), attribute.String("state", string(state)), attribute.String("review", string(review)))
}
