package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/idem/idem"
	"github.com/idem/idem/console"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/providers"
)

// simulate is for trying the service out; leave this file out of a copy. It takes
// nothing from the environment, so no pretended payout can reach a real ledger.
func simulate(ctx context.Context, listen string) error {
	dir, err := os.MkdirTemp("", "idem-payouts-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	stripe := idemtest.NewStripe(idemtest.StripeConfig{WebhookSecret: "whsec_" + rand.Text()})
	if err := stripe.Start(); err != nil {
		return err
	}
	defer stripe.Close()

	apiToken, operatorToken := rand.Text(), rand.Text()
	s, err := open(ctx, config{
		database: "sqlite:" + filepath.Join(dir, "payouts.db"), secret: idem.NewSecret(),
		apiToken: apiToken, operators: map[string]console.User{operatorToken: {Name: "on-call", CanWrite: true}},
		stripe: providers.StripeConfig{
			Account: stripe.Account(), APIKey: stripe.APIKey(), BaseURL: stripe.URL(), WebhookSecrets: []string{stripe.WebhookSecret()},
		},
	}, listen)
	if err != nil {
		return err
	}
	fmt.Printf(`Stripe is simulated, and nothing is kept. Order a payout, as often as you like:

  curl -X PUT %[1]s/payouts/OP-18 -H 'Authorization: Bearer %[2]s' \
    -d '{"account": "acct_42", "cents": 25000, "currency": "USD"}'

The console is at %[1]s/console/, with any name and the password %[3]s
`, s.url(), apiToken, operatorToken)
	go playBank(ctx, stripe, s.routes)
	return s.serve(ctx)
}

// playBank completes the pending payouts every second, and posts Stripe's events.
func playBank(ctx context.Context, stripe *idemtest.Stripe, routes http.Handler) {
	webhook := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = "/hooks/stripe"
		routes.ServeHTTP(w, r)
	})
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		for _, id := range stripe.Pending() {
			if err := stripe.Succeed(id); err != nil {
				slog.Warn("the simulated bank", "error", err)
			}
		}
		if err := stripe.Deliver(webhook); err != nil {
			slog.Warn("the simulated webhook", "error", err)
		}
	}
}
