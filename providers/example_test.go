package providers_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/idem/idem"
	"github.com/idem/idem/memstore"
	"github.com/idem/idem/providers"
)

// ledgerProfile describes an in-house API that credits accounts.
func ledgerProfile(baseURL, account string) providers.Profile {
	money := providers.Money{Value: "cents", Currency: "currency"}
	return providers.Profile{
		API: "ledger", BaseURL: baseURL, Account: account,
		Auth:  providers.Auth{Header: "Authorization", Prefix: "Bearer ", APIKey: "secret"},
		Key:   providers.Key{Header: "Idempotency-Key"},
		Terms: idem.Terms{Retention: 48 * time.Hour},
		Units: providers.ISO4217,
		Endpoints: []providers.Endpoint{{
			Path: "/accounts/*/credits", Kind: "credit", Amount: money,
			Object: providers.Object{ID: "id", Amount: money, Rules: []providers.Rule{
				{Body: providers.Fields{"state": "booked"}, Outcome: idem.OutcomeExecuted},
				{Body: providers.Fields{"state": "refused"}, Outcome: idem.OutcomeDeclined},
			}},
		}},
		Errors: providers.Errors{
			Is: providers.Fields{"error": "*"}, Code: []string{"error"},
			Rules: []providers.Rule{
				{Status: []int{400}, Outcome: idem.OutcomeRejected},
				{Status: []int{401, 429}, Outcome: idem.OutcomeNotRun},
			},
		},
	}
}

func ExampleNew() {
	// The API books a credit once for each key. A gateway loses its first answer.
	booked := map[string]bool{}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if key := req.Header.Get("Idempotency-Key"); !booked[key] {
			booked[key] = true
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		fmt.Fprint(w, `{"id": "cr_1", "state": "booked", "cents": 25000, "currency": "USD"}`)
	}))
	defer api.Close()

	client, err := idem.New(idem.Config{
		Store: memstore.New(), Secret: idem.NewSecret(),
		Providers: []idem.Provider{providers.New(ledgerProfile(api.URL, "acme"))},
	})
	if err != nil {
		log.Print(err)
		return
	}
	intent := idem.Intent{ID: "OP-18", Amount: decimal.NewFromInt(250), Currency: "USD"}
	req, _ := http.NewRequest(http.MethodPost, api.URL+"/accounts/42/credits", strings.NewReader(`{"cents": 25000, "currency": "USD"}`))
	result, err := client.Do(context.Background(), intent, req)

	op := result.Operation
	fmt.Println(op.State, op.ProviderRef, err)
	fmt.Println("attempts:", op.Attempts, "credits:", len(booked))
	// Output:
	// succeeded cr_1 <nil>
	// attempts: 2 credits: 1
}
