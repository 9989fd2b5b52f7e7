package main

import (
	"context"
	"sync/atomic"

	"github.com/idem/idem"
	"github.com/idem/idem/providers"
	"github.com/idem/idem/sqlstore"
)

// secret is fixed, so that the keys, and the jitter that comes from them, are the same in every run.
var secret, _ = idem.ParseSecret("YmVuY2htYXJrcyBuZWVkIG5vIHJlYWwgc2VjcmV0ISE=")

const idemCount = `SELECT count(*) FROM idem_operations WHERE state = 'succeeded'`

// idemConfig is what a user would write: database/sql on pgx or modernc, and every default.
func (s *stage) idemConfig(ctx context.Context, d dialect) (idem.Config, error) {
	db, err := s.open(d)
	if err != nil {
		return idem.Config{}, err
	}
	newStore := sqlstore.NewPostgres
	if d == sqlite {
		newStore = sqlstore.NewSQLite
	}
	store, err := newStore(ctx, db)
	if err != nil {
		return idem.Config{}, err
	}
	return idem.Config{
		Store: store, Secret: secret, HTTP: s.provider.client,
		Providers: []idem.Provider{
			providers.Stripe(providers.StripeConfig{Account: "acct_bench", APIKey: apiKey, BaseURL: s.provider.stripeURL, WebhookSecrets: []string{webhookSecret}}),
			providers.Adyen(providers.AdyenConfig{Company: "Bench", APIKey: apiKey, BaseURL: adyenURL}),
		},
	}, store.Migrate(ctx)
}

// openIdem returns a client with a pool of its own.
func (s *stage) openIdem(ctx context.Context, d dialect) (*idem.Client, error) {
	cfg, err := s.idemConfig(ctx, d)
	if err != nil {
		return nil, err
	}
	s.expectRows(d, idemCount)
	return idem.New(cfg)
}

func idemDo(d dialect, work workload) setup {
	return func(ctx context.Context, s *stage) (operation, error) {
		client, err := s.openIdem(ctx, d)
		return s.byDo(client, work), err
	}
}

func (s *stage) byDo(client *idem.Client, work workload) operation {
	return func(ctx context.Context, n int64) (string, error) {
		p := work(n)
		req, err := p.request(ctx, s.provider.stripeURL)
		if err != nil {
			return "", err
		}
		result, err := client.Do(ctx, p.intent(), req)
		if err != nil {
			return "", err
		}
		return result.Operation.ProviderRef, nil
	}
}

func (s *stage) enqueue(ctx context.Context, client *idem.Client, p payment) error {
	req, err := p.request(ctx, s.provider.stripeURL)
	if err == nil {
		_, err = client.Enqueue(ctx, p.intent(), req)
	}
	return err
}

// runWorker counts the news that the client's worker tells, until the stage closes.
func (s *stage) runWorker(ctx context.Context, client *idem.Client, told *atomic.Int64) {
	ctx, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		ended <- client.Run(ctx, func(context.Context, *idem.Operation) error {
			told.Add(1)
			return nil
		})
	}()
	s.onClose(func() error {
		stop()
		return <-ended
	})
}
