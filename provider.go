package idem

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Provider is what idem knows of one account at one API. Package providers
// makes one from a declarative profile; there is rarely a need to implement it.
//
// Its methods are called concurrently. They change no operation, and their
// errors quote no body and no credential.
type Provider interface {
	// Name returns the name that operations are recorded under, or what is wrong
	// with the provider's configuration.
	Name() (string, error)
	// Match says how the provider relates to a write.
	Match(method string, u *url.URL) Route
	// Credential returns the credential that is current.
	Credential(ctx context.Context) (Credential, error)
	// Prepare checks req against the intent, and puts a key on it: the intent's,
	// else one that the caller put there, else ownKey together with the mark.
	// It may change req.Header and replace req.Body, but not write into it.
	Prepare(req *Request, intent *Intent, ownKey string) (Plan, error)
	// Terms returns the contract that holds for op as it stands.
	Terms(op *Operation) Terms
	// Read says what an answer to op's request proves.
	Read(op *Operation, answer *Response) Evidence
	// Lookup asks about operations whose Terms allow it, sharing requests among
	// them where it can, and returns one finding for each, in order.
	Lookup(ctx context.Context, get Getter, ops []*Operation) []Finding
	// Verify checks the signature of a webhook request.
	Verify(header http.Header, body []byte, now time.Time) error
	// Events reads a webhook body that has been verified. It leaves out events
	// that are not about an action, and scopes the rest as far as they are signed.
	Events(body []byte) ([]Evidence, error)
}

// Route is a provider's relation to a request.
type Route struct {
	// Served says that the request may be sent with the provider's credential.
	Served bool
	// MovesMoney says that it must not be sent without an intent.
	MovesMoney bool
}

// Credential is added to each request, and never stored.
type Credential struct {
	// Header and Value, such as "Authorization" and "Bearer ...", may be empty.
	Header, Value string
	// Previous is the Value before the last rotation. An SDK may still put it on
	// its requests, which are then sent with Value rather than refused.
	Previous string
	// Scope is where the credential acts. Its Subaccount is left to the [Plan].
	Scope Scope
}

// Request is a request as idem stores it, without credentials.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   []byte
}

// Response is a provider's answer, read to its end.
type Response struct {
	StatusCode int
	Header     http.Header
	Body       []byte
}

// Plan is what [Provider.Prepare] found out about a request.
type Plan struct {
	// Key, Mark, Kind and Subaccount become the operation's.
	Key, Mark, Kind, Subaccount string
	// Payload is the part of the body that the ID binds: all of it as the caller
	// gave it, but for a key inside it.
	Payload []byte
	// LookupHeader holds headers that lookups must repeat, such as an API
	// version. They are stored readable.
	LookupHeader map[string]string
}

// Forever is the Retention of a key that never expires.
const Forever = 100 * 365 * 24 * time.Hour

// Terms is the contract under which one operation is retried.
type Terms struct {
	// Retention is the shortest time for which the provider says that it keeps a
	// key. With 0, nothing is ever resent.
	Retention time.Duration
	// PerCredential says that keys are not shared between credentials.
	PerCredential bool
	// MinDelay is the least time between an answer in doubt and a resend.
	MinDelay time.Duration
	// Lookup says that the provider can be asked about the operation.
	Lookup bool
	// LookFirst forbids a resend until a lookup has come back empty.
	LookFirst bool
	// AbsentAfter is the delay after which the provider says that a lookup shows
	// everything. With 0, a miss never proves anything.
	AbsentAfter time.Duration
	// Patience is how long an operation may stay Accepted before it needs review.
	// The default is three days.
	Patience time.Duration
}

// Margin allows for clocks that disagree and for requests that are held up: a
// twentieth of the retention, and at least five minutes.
func (t Terms) Margin() time.Duration {
	if t.Retention >= Forever {
		return minMargin
	}
	return max(t.Retention/20, minMargin)
}

const minMargin = 5 * time.Minute

// Getter makes a GET request with the provider's credential.
type Getter func(ctx context.Context, u *url.URL, header http.Header) (*Response, error)

// Finding is the result of a lookup for one operation.
type Finding struct {
	// Hits are the objects that name the operation by key, mark or reference.
	Hits []Evidence
	// Err says why the search did not reach its end. Hits count all the same.
	Err error
}
