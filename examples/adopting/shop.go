// Package adopting is the code of docs/adopting.md: a shop that was already live on
// stripe-go, with its payments and refunds moved to idem.
package adopting

import (
	"log/slog"
	"net/http"

	"github.com/stripe/stripe-go/v85"

	"github.com/idem/idem"
)

// Shop takes payments and gives refunds.
type Shop struct {
	Idem   *idem.Client
	Stripe *stripe.Client
}

// NewShop puts idem under stripe-go. In production, baseURL is stripe.APIURL.
func NewShop(cfg idem.Config, apiKey, baseURL string) (*Shop, error) {
	cfg.AllowWithoutIntent = notMovedYet
	client, err := idem.New(cfg)
	if err != nil {
		return nil, err
	}
	backends := stripe.NewBackends(nil) // file uploads stay as they are
	backends.API = stripe.GetBackendWithConfig(stripe.APIBackend, &stripe.BackendConfig{
		URL:               stripe.String(baseURL),
		HTTPClient:        &http.Client{Transport: client.Transport()}, // no Timeout
		MaxNetworkRetries: stripe.Int64(0),
	})
	return &Shop{Idem: client, Stripe: stripe.NewClient(apiKey, stripe.WithBackends(backends))}, nil
}

// notMovedYet lets through the call sites that have no intent so far.
func notMovedYet(req *http.Request) bool {
	switch req.URL.Path {
	case "/v1/transfers", "/v1/payouts":
		slog.Warn("unprotected Stripe call", "path", req.URL.Path)
		return true
	}
	return false
}
