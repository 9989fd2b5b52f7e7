package main

import (
	"context"
	"database/sql"
	"log/slog"
	"net/http"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stripe/stripe-go/v85"
	_ "modernc.org/sqlite"

	"github.com/idem/idem"
	"github.com/idem/idem/providers"
	"github.com/idem/idem/sqlstore"
)

// This file is the part that a real service would have too.

type settings struct {
	Database, Secret           string
	StripeURL, Account, APIKey string
}

type service struct {
	db     *sql.DB
	client *idem.Client
	sdk    *stripe.Client
}

// open puts idem under Stripe's SDK. watch lets the demo see the store's writes.
func (s settings) open(ctx context.Context, now func() time.Time, watch func(idem.Store) idem.Store) (_ *service, err error) {
	secret, err := idem.ParseSecret(s.Secret)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", s.Database)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			db.Close()
		}
	}()
	store, err := sqlstore.NewSQLite(ctx, db)
	if err != nil {
		return nil, err
	}
	if err := store.Migrate(ctx); err != nil {
		return nil, err
	}
	client, err := idem.New(idem.Config{
		Store:     watch(store),
		Secret:    secret,
		Providers: []idem.Provider{providers.Stripe(providers.StripeConfig{Account: s.Account, APIKey: s.APIKey, BaseURL: s.StripeURL})},
		Now:       now,
		Logger:    slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	return &service{db: db, client: client, sdk: s.sdk(client.Transport())}, nil
}

func (s settings) sdk(transport http.RoundTripper) *stripe.Client {
	return stripe.NewClient(s.APIKey, stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		HTTPClient:        &http.Client{Transport: transport},
		MaxNetworkRetries: stripe.Int64(0), // idem does the retrying
		URL:               stripe.String(s.StripeURL),
		LeveledLogger:     &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
}

// credit is money for a connected account. Key is normally left to idem.
type credit struct {
	ID, Key, To string
	Dollars     int64
}

// send is the SDK call, which is the same with idem and without.
func (c credit) send(ctx context.Context, sdk *stripe.Client) (*stripe.Transfer, error) {
	return sdk.V1Transfers.Create(ctx, &stripe.TransferCreateParams{
		Amount: stripe.Int64(c.Dollars * 100), Currency: stripe.String("usd"), Destination: stripe.String(c.To),
	})
}

func (s *service) pay(ctx context.Context, c credit) (*stripe.Transfer, error) {
	return c.send(idem.WithIntent(ctx, idem.Intent{
		ID: c.ID, Key: c.Key, Target: c.To, Action: "credit", Amount: decimal.NewFromInt(c.Dollars), Currency: "USD",
	}), s.sdk)
}
