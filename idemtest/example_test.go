package idemtest_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/idem/idem/idemtest"
)

// A key protects a retry for a day, and no longer.
func ExampleStripe() {
	clock := idemtest.NewClock(time.Now())
	stripe := idemtest.NewStripe(idemtest.StripeConfig{Now: clock.Now})
	pay := func() {
		form := strings.NewReader("amount=25000&currency=usd&destination=acct_42")
		req, _ := http.NewRequest(http.MethodPost, stripe.URL()+"/v1/transfers", form)
		req.Header.Set("Authorization", "Bearer "+stripe.APIKey())
		req.Header.Set("Idempotency-Key", "K-18")
		resp, err := stripe.Client().Do(req)
		if err == nil {
			resp.Body.Close()
		}
		fmt.Println("answered:", err == nil, "paid:", stripe.EffectCount())
	}

	stripe.Inject(idemtest.LoseAnswer())
	pay()
	pay()
	clock.Advance(24 * time.Hour)
	pay()
	// Output:
	// answered: false paid: 1
	// answered: true paid: 1
	// answered: true paid: 2
}
