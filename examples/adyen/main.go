// Command adyen shows how a doubt ends at a provider that has no lookup.
//
// Two payments execute in Adyen's European region, and both answers are lost. The
// service then fails over to the US region, which does not know their keys, so a
// resend there would charge again. idem refuses it. A signed webhook settles one
// payment, and a row of the next report the other.
//
// Adyen is a simulator in the same process, so no account is needed.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shopspring/decimal"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
	"github.com/idem/idem/providers"
	"github.com/idem/idem/report"
)

func main() {
	if err := newShop(os.Stdout).run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// shop holds what outlives a failover: the store and the secret.
type shop struct {
	out    io.Writer
	clock  *idemtest.Clock
	eu, us *idemtest.Adyen
	store  idem.Store
	secret idem.Secret
}

func newShop(out io.Writer) *shop {
	clock := idemtest.NewClock(time.Now())
	eu := idemtest.NewAdyen(idemtest.AdyenConfig{Now: clock.Now})
	return &shop{out: out, clock: clock, eu: eu, us: eu.Region("us"), store: memstore.New(), secret: idem.NewSecret()}
}

type order struct {
	number string
	cents  int64
}

var orders = []order{{"order-1", 3000}, {"order-2", 4550}}

func (s *shop) run(ctx context.Context) error {
	fmt.Fprintln(s.out, "Europe executes two payments, and both answers are lost.")
	client, err := s.connect(s.eu)
	if err != nil {
		return err
	}
	s.eu.Inject(idemtest.LoseAnswer().Times(len(orders)))
	for _, o := range orders {
		result, err := s.pay(ctx, client, o)
		if !errors.Is(err, idem.ErrUnknown) {
			return fmt.Errorf("%s should be in doubt: %w", o.number, err)
		}
		s.show(result.Operation)
	}

	fmt.Fprintln(s.out, "The service fails over to the US, where the keys mean nothing.")
	if client, err = s.connect(s.us); err != nil {
		return err
	}
	s.clock.Advance(time.Hour)
	if err := s.work(ctx, client); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "  requests sent again: %d\n", s.eu.WriteCount()-len(orders))

	fmt.Fprintln(s.out, "The first payment's webhook arrives. The second's never does.")
	mux := http.NewServeMux()
	mux.Handle("POST /webhook", client.Webhook("adyen", nil))
	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, s.eu.TakeEvents()[0].Request())
	fmt.Fprintf(s.out, "  answered %d\n", answer.Code)
	if err := s.work(ctx, client); err != nil {
		return err
	}

	fmt.Fprintln(s.out, "The next day's settlement details report is imported.")
	s.clock.Advance(24 * time.Hour)
	var file bytes.Buffer
	if err := s.eu.WriteSettlementDetailsReport(&file); err != nil {
		return err
	}
	result, err := report.ImportAdyen(ctx, client, &file, report.Options{})
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "  %s\n", result)
	if err := s.work(ctx, client); err != nil {
		return err
	}

	fmt.Fprintf(s.out, "Adyen's ledger has %d payments.\n", s.eu.EffectCount())
	return nil
}

// connect returns a client that pays through one region.
func (s *shop) connect(region *idemtest.Adyen) (*idem.Client, error) {
	return idem.New(idem.Config{
		Store: s.store, Secret: s.secret,
		Providers: []idem.Provider{providers.Adyen(providers.AdyenConfig{
			Company: region.Company(), APIKey: region.APIKey(), BaseURL: region.URL(),
			WebhookSecrets: []string{region.WebhookSecret()},
		})},
		// The rest is for the story's sake. With more attempts, Do would resend to
		// Europe at once and end the doubt itself.
		Retry: idem.RetryPolicy{Attempts: 1},
		HTTP:  region.Client(), Now: s.clock.Now, Logger: slog.New(slog.DiscardHandler),
	})
}

func (s *shop) pay(ctx context.Context, client *idem.Client, o order) (idem.Result, error) {
	body, err := json.Marshal(map[string]any{
		"merchantAccount": s.eu.MerchantAccount(),
		"reference":       o.number, // Webhooks and reports find the payment by it, so keep it unique.
		"amount":          map[string]any{"currency": "EUR", "value": o.cents},
		"paymentMethod":   map[string]any{"type": "scheme", "storedPaymentMethodId": "M5N7TQ4TG5PFWR50"},
		"returnUrl":       "https://shop.example/paid",
	})
	if err != nil {
		return idem.Result{}, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.eu.URL()+"/payments", bytes.NewReader(body))
	if err != nil {
		return idem.Result{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	return client.Do(ctx, idem.Intent{
		ID: "pay-" + o.number, Action: "charge", Subject: o.number, Amount: decimal.New(o.cents, -2), Currency: "EUR",
	}, req)
}

// work makes one pass of the worker, which a service leaves to client.Run.
func (s *shop) work(ctx context.Context, client *idem.Client) error {
	var mu sync.Mutex // The handler is called concurrently.
	var news []*idem.Operation
	_, err := client.Recover(ctx, func(_ context.Context, op *idem.Operation) error {
		mu.Lock()
		defer mu.Unlock()
		news = append(news, op)
		return nil
	})
	slices.SortFunc(news, func(a, b *idem.Operation) int { return strings.Compare(a.ID, b.ID) })
	for _, op := range news {
		s.show(op)
	}
	return err
}

func (s *shop) show(op *idem.Operation) {
	fmt.Fprintf(s.out, "  %s: %s", op.ID, op.State)
	switch {
	case op.Review != "":
		fmt.Fprintf(s.out, ", needs review (%s)", op.Review)
	case op.State.Settled():
		fmt.Fprintf(s.out, " as %s, by %s", op.ProviderRef, op.History[len(op.History)-1].Source)
	}
	fmt.Fprintln(s.out)
}
