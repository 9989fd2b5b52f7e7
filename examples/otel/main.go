// Otel reports idem's figures as OpenTelemetry metrics. Copy metrics.go; this
// file makes trouble on a simulated Stripe, and prints what a collector would get.
//
//	go run ./examples/otel
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"
	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	// A service has a periodic reader with its exporter here.
	reader := sdk.NewManualReader()
	meter := sdk.NewMeterProvider(sdk.WithReader(reader)).Meter("github.com/idem/idem")
	onTransition, err := countTransitions(meter)
	if err != nil {
		return err
	}
	clock := idemtest.NewClock(time.Now())
	stripe := idemtest.NewStripe(idemtest.StripeConfig{Now: clock.Now})
	client, err := idem.New(idem.Config{
		OnTransition: onTransition,
		Store:        memstore.New(), Secret: idem.NewSecret(), Providers: []idem.Provider{stripe.Provider()},
		HTTP: stripe.Client(), Now: clock.Now, Retry: idem.RetryPolicy{Attempts: 1}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	if err := observeStats(meter, client); err != nil {
		return err
	}
	if err := report(ctx, reader, "With nothing to do:"); err != nil {
		return err
	}

	stripe.Inject(idemtest.Fault{}, idemtest.LoseAnswer(), idemtest.LoseRequest())
	for _, id := range []string{"credit-1", "credit-2", "credit-3"} {
		req, err := http.NewRequest(http.MethodPost, stripe.URL()+"/v1/transfers", strings.NewReader("amount=25000&currency=usd&destination=acct_42"))
		if err != nil {
			return err
		}
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		_, err = client.Do(ctx, idem.Intent{ID: id, Amount: decimal.NewFromInt(250), Currency: "USD"}, req)
		if err != nil && !errors.Is(err, idem.ErrUnknown) {
			return err
		}
	}
	clock.Advance(22 * time.Hour)
	if err := report(ctx, reader, "Two of three credits got no answer, and no worker has run for 22 hours:"); err != nil {
		return err
	}

	clock.Advance(3 * time.Hour)
	if _, err := client.Recover(ctx, nil); err != nil {
		return err
	}
	return report(ctx, reader, "Too late for a resend, the worker finds one and leaves the other to a person:")
}

func report(ctx context.Context, reader sdk.Reader, title string) error {
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		return err
	}
	var lines []string
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				lines = appendPoints(lines, m.Name, data.DataPoints)
			case metricdata.Gauge[int64]:
				lines = appendPoints(lines, m.Name, data.DataPoints)
			case metricdata.Gauge[float64]:
				lines = appendPoints(lines, m.Name, data.DataPoints)
			}
		}
	}
	slices.Sort(lines)
	fmt.Printf("%s\n%s\n", title, strings.Join(lines, ""))
	return nil
}

func appendPoints[N int64 | float64](lines []string, name string, points []metricdata.DataPoint[N]) []string {
	for _, p := range points {
		lines = append(lines, fmt.Sprintf("  %s{%s} %v\n", name, p.Attributes.Encoded(attribute.DefaultEncoder()), p.Value))
	}
	return lines
}
