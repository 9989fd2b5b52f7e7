package idem

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
)

// Transport returns a RoundTripper to put under a provider's SDK. A write whose
// context comes from [WithIntent] goes through [Client.Do]. So, unlike most
// RoundTrippers, it may send more than once, or answer from the record.
//
// The SDK gets the provider's own response while that agrees with the state, and
// otherwise one of idem's errors: a 401 after a timeout must not look like a
// failure. So a decline is the SDK's own error, not [ErrFailed], and a pending
// action is no error at all. An http.Client whose Timeout fires may also hide
// idem's error. Unless the SDK returns an [*Error], ask [Client.Get] for the state.
//
// Reads pass through untouched. So do writes with no intent, unless they move
// money: those fail with [ErrNoIntent].
func (c *Client) Transport() http.RoundTripper { return transport{c} }

type transport struct{ *Client }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if isRead(req.Method) {
		return t.inner.RoundTrip(req)
	}
	intent, ok := req.Context().Value(intentKey{}).(*Intent)
	if !ok {
		return t.unguarded(req)
	}
	result, err := t.Do(req.Context(), *intent, req)
	stated := err == nil || errors.Is(err, ErrPending) || errors.Is(err, ErrFailed) || errors.Is(err, ErrNotExecuted)
	if resp := result.Response; stated && resp != nil {
		return &http.Response{
			Status: strconv.Itoa(resp.StatusCode) + " " + http.StatusText(resp.StatusCode), StatusCode: resp.StatusCode,
			Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: resp.Header, Request: req,
			Body: io.NopCloser(bytes.NewReader(resp.Body)), ContentLength: int64(len(resp.Body)),
		}, nil
	}
	if op := result.Operation; err == nil {
		err = newError(ErrExecuted, op, "%s has succeeded (provider reference %q), but the provider's response is not held", op.ID, op.ProviderRef)
	}
	return nil, err
}

func (t transport) unguarded(req *http.Request) (*http.Response, error) {
	movesMoney := slices.ContainsFunc(t.cfg.Providers, func(p Provider) bool { return p.Match(req.Method, req.URL).MovesMoney })
	if !movesMoney || (t.cfg.AllowWithoutIntent != nil && t.cfg.AllowWithoutIntent(req)) {
		return t.inner.RoundTrip(req)
	}
	if req.Body != nil {
		req.Body.Close()
	}
	return nil, newError(ErrNoIntent, nil, "%s %s moves money and has no intent; make the call with a context from idem.WithIntent", req.Method, req.URL.EscapedPath())
}

// CloseIdleConnections lets http.Client's method of that name reach the transport beneath.
func (t transport) CloseIdleConnections() {
	(&http.Client{Transport: t.inner}).CloseIdleConnections()
}
