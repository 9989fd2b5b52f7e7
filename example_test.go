package idem_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
)

// The answer to a transfer is lost. Do sends it again under the same key, and the
// provider pays once.
func Example() {
	stripe := idemtest.NewStripe(idemtest.StripeConfig{})
	stripe.Inject(idemtest.LoseAnswer())

	client, err := idem.New(idem.Config{
		Store:     memstore.New(),
		Secret:    idem.NewSecret(),
		Providers: []idem.Provider{stripe.Provider()},
		HTTP:      stripe.Client(),
	})
	if err != nil {
		log.Fatal(err)
	}

	intent := idem.Intent{ID: "OP-18", Amount: decimal.NewFromInt(250), Currency: "USD"}
	req, _ := http.NewRequest(http.MethodPost, stripe.URL()+"/v1/transfers",
		strings.NewReader("amount=25000&currency=usd&destination=acct_42"))

	result, err := client.Do(context.Background(), intent, req)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Operation.State, "after", result.Operation.Attempts, "attempts; transfers made:", stripe.EffectCount())
	// Output: succeeded after 2 attempts; transfers made: 1
}

// service is what the other examples share: a client that makes one send a call,
// and a simulated Stripe with a clock.
type service struct {
	client *idem.Client
	stripe *idemtest.Stripe
	clock  *idemtest.Clock
}

func newService() service {
	clock := idemtest.NewClock(time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC))
	stripe := idemtest.NewStripe(idemtest.StripeConfig{Now: clock.Now})
	client, err := idem.New(idem.Config{
		Store: memstore.New(), Secret: idem.NewSecret(), Providers: []idem.Provider{stripe.Provider()},
		HTTP: stripe.Client(), Now: clock.Now, Retry: idem.RetryPolicy{Attempts: 1},
	})
	if err != nil {
		log.Fatal(err)
	}
	return service{client, stripe, clock}
}

func (s service) credit(id string, dollars int64) (idem.Intent, *http.Request) {
	body := fmt.Sprintf("amount=%d&currency=usd&destination=acct_42", dollars*100)
	req, _ := http.NewRequest(http.MethodPost, s.stripe.URL()+"/v1/transfers", strings.NewReader(body))
	return idem.Intent{ID: id, Target: "acct_42", Action: "credit", Amount: decimal.NewFromInt(dollars), Currency: "USD"}, req
}

// An ID stands for one action. Another amount under it is refused unsent.
func ExampleClient_Do_mismatch() {
	ctx, s := context.Background(), newService()
	intent, req := s.credit("OP-18", 250)
	if _, err := s.client.Do(ctx, intent, req); err != nil {
		log.Fatal(err)
	}

	intent, req = s.credit("OP-18", 275)
	_, err := s.client.Do(ctx, intent, req)
	var mismatch *idem.Error
	if errors.Is(err, idem.ErrMismatch) && errors.As(err, &mismatch) {
		fmt.Println(err)
		fmt.Println("it was for", mismatch.Operation.Amount)
	}
	// Output:
	// idem: OP-18 was recorded with another amount and payload; nothing was sent
	// it was for 250
}

// A correction has a new ID, and is admitted only if the first try had no effect.
func ExampleClient_Do_replaces() {
	ctx, s := context.Background(), newService()
	s.stripe.SetBalance(decimal.NewFromInt(200), "usd")
	intent, req := s.credit("OP-18", 250)
	_, err := s.client.Do(ctx, intent, req)
	fmt.Println(err)

	intent, req = s.credit("OP-19", 200)
	intent.Replaces = "OP-18"
	_, err = s.client.Do(ctx, intent, req)
	fmt.Println(err)
	// Output:
	// idem: OP-18 failed (balance_insufficient) and had no effect
	// <nil>
}

// Once the key may have expired, only the provider's records can end the doubt.
func ExampleClient_Reconcile() {
	ctx, s := context.Background(), newService()
	s.stripe.Inject(idemtest.LoseAnswer())
	intent, req := s.credit("OP-18", 250)
	_, err := s.client.Do(ctx, intent, req)
	fmt.Println("unknown:", errors.Is(err, idem.ErrUnknown))

	s.clock.Advance(48 * time.Hour)
	op, err := s.client.Reconcile(ctx, "OP-18")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(op.State, "with", s.stripe.WriteCount(), "send")
	// Output:
	// unknown: true
	// succeeded with 1 send
}

// The worker sends what was enqueued and tells the handler. A service calls Run,
// which does this until its context ends.
func ExampleClient_Recover() {
	ctx, s := context.Background(), newService()
	intent, req := s.credit("OP-18", 250)
	if _, err := s.client.Enqueue(ctx, intent, req); err != nil {
		log.Fatal(err)
	}

	_, err := s.client.Recover(ctx, func(_ context.Context, op *idem.Operation) error {
		if op.Review != "" {
			fmt.Println(op.ID, "needs a person:", op.Review)
		} else {
			fmt.Println(op.ID, op.State)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: OP-18 succeeded
}

// Give the http.Client to the provider's SDK, and the context to its call.
func ExampleClient_Transport() {
	s := newService()
	sdk := &http.Client{Transport: s.client.Transport()}

	intent, req := s.credit("OP-18", 250)
	for _, ctx := range []context.Context{context.Background(), idem.WithIntent(context.Background(), intent)} {
		resp, err := sdk.Do(req.WithContext(ctx))
		if err != nil {
			fmt.Println("no intent:", errors.Is(err, idem.ErrNoIntent))
			continue
		}
		resp.Body.Close()
		fmt.Println(resp.Status)
	}
	// Output:
	// no intent: true
	// 200 OK
}

// An event settles an operation whose answer was lost.
func ExampleClient_Webhook() {
	ctx, s := context.Background(), newService()
	s.stripe.Inject(idemtest.LoseAnswer())
	intent, req := s.credit("OP-18", 250)
	result, _ := s.client.Do(ctx, intent, req)
	fmt.Println(result.Operation.State)

	if err := s.stripe.Deliver(s.client.Webhook("stripe", nil), idemtest.Twice); err != nil {
		log.Fatal(err)
	}
	op, _ := s.client.Get(ctx, "OP-18")
	fmt.Println(op.State)
	// Output:
	// unknown
	// succeeded
}

// A person's decision names the revision that they looked at.
func ExampleClient_Resolve() {
	ctx, s := context.Background(), newService()
	s.stripe.Inject(idemtest.LoseRequest())
	intent, req := s.credit("OP-18", 250)
	result, _ := s.client.Do(ctx, intent, req)

	decision := idem.Decision{State: idem.Failed, Actor: "on-call", Reason: "not in Stripe's request log", Revision: result.Operation.Revision}
	_, err := s.client.Resolve(ctx, "OP-18", decision)
	fmt.Println("too early:", errors.Is(err, idem.ErrUnresolved))

	s.clock.Advance(2 * time.Hour)
	op, err := s.client.Resolve(ctx, "OP-18", decision)
	fmt.Println(op.State, err)
	// Output:
	// too early: true
	// failed <nil>
}
