package providers

import (
	"errors"
	"slices"
	"time"

	"github.com/idem/idem"
)

// IETF returns the provider for an API that follows the IETF draft of the
// Idempotency-Key header. The draft leaves the retention to each server, so give
// the one that yours publishes. It sets p's Key, and reads a 409 as a request that
// is still running and a 422 as a key conflict, ahead of p's own rules. Errors are
// taken to be problem details (RFC 9457) unless p says otherwise.
func IETF(p Profile, retention time.Duration) idem.Provider {
	var err error
	if retention <= 0 {
		err = errors.New("the retention is missing; give the time for which the server keeps a key, or use Keyless")
	}
	p.Key.Header, p.Key.Field, p.Key.Quoted, p.Terms.Retention = "Idempotency-Key", "", true, retention
	if len(p.Errors.Is) == 0 {
		p.Errors.Is = Fields{"title": "*"}
	}
	p.Errors.Rules = slices.Concat(
		[]Rule{stillRunning, {Status: []int{422}, Outcome: idem.OutcomeKeyConflict}}, p.Errors.Rules, []Rule{unauthorized, rateLimited},
	)
	return build(p, err)
}

// Keyless returns the provider for an API with no idempotency keys. A request
// that may have arrived is never sent again: a lookup, an event or a person ends the doubt.
func Keyless(p Profile) idem.Provider {
	p.Key, p.Terms.Retention = Key{}, 0
	return New(p)
}
