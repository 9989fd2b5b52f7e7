package idemtest

import (
	"github.com/idem/idem"
	"github.com/idem/idem/providers"
)

// Provider returns the Stripe profile, set up for the simulator at its present URL.
func (s *Stripe) Provider() idem.Provider {
	return providers.Stripe(providers.StripeConfig{
		Account: s.Account(), APIKey: s.APIKey(), BaseURL: s.URL(), WebhookSecrets: []string{s.WebhookSecret()},
	})
}

// Provider returns the Adyen profile, set up for the simulator at its present URL.
func (a *Adyen) Provider() idem.Provider {
	return providers.Adyen(providers.AdyenConfig{
		Company: a.Company(), APIKey: a.APIKey(), BaseURL: a.URL(), WebhookSecrets: []string{a.WebhookSecret()},
	})
}
