// Package send makes one HTTP request, once, and says what can be proved about it.
package send

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
)

// ErrTooLarge is for a body past its limit.
var ErrTooLarge = errors.New("the body is too large")

// Result is what came of a request.
type Result struct {
	// Status, Header and Body are set if Err is nil.
	Status int
	Header http.Header
	Body   []byte
	// Err's text is safe to log and to store.
	Err error
	// Unsent is proof that no byte left.
	Unsent bool
	// Repeated says that a layer beneath may have sent it more than once, so that
	// the answer speaks for the last copy alone.
	Repeated bool
}

type watch struct {
	trace            httptrace.ClientTrace
	asked, connected atomic.Int32
	body             bytes.Reader
}

// Once sends a request through rt, which follows no redirect, and reads at most
// limit bytes of the answer.
func Once(ctx context.Context, rt http.RoundTripper, method string, u *url.URL, header http.Header, body []byte, limit int) Result {
	if err := ctx.Err(); err != nil {
		return Result{Err: err, Unsent: true}
	}
	w := &watch{}
	w.trace.GetConn = func(string) { w.asked.Add(1) }
	w.trace.GotConn = func(httptrace.GotConnInfo) { w.connected.Add(1) }
	req := http.Request{Method: method, URL: u, Host: u.Host, Header: header, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}
	if method != http.MethodGet {
		// net/http silently sends a request again if it has GetBody or no body at
		// all. So there is no GetBody, and even an empty body is a reader.
		w.body.Reset(body)
		req.Body, req.ContentLength = io.NopCloser(&w.body), int64(len(body))
	}
	resp, err := rt.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, &w.trace)))
	if err != nil {
		// The error proves nothing: a refused dial can follow a copy that arrived.
		// A connection that was asked for and never given does, unless something
		// has read the body, and so could have sent it out of our sight.
		if w.asked.Load() > 0 && w.connected.Load() == 0 && w.body.Len() == len(body) {
			return Result{Err: described{"could not connect", err}, Unsent: true}
		}
		return Result{Err: described{"no answer came", err}}
	}
	result := Result{Status: resp.StatusCode, Header: resp.Header, Repeated: w.connected.Load() > 1}
	if resp.Body != nil {
		defer resp.Body.Close()
		if result.Body, err = ReadAll(resp.Body, resp.ContentLength, limit); err != nil {
			return Result{Err: described{"the answer could not be read", err}}
		}
	}
	if sent := resp.Request; sent != nil {
		if sent.Response != nil {
			return Result{Err: errors.New("a layer beneath idem followed a redirect")}
		}
		// Middleware that drops our context hides how often it has sent.
		result.Repeated = result.Repeated || httptrace.ContextClientTrace(sent.Context()) == nil
	}
	return result
}

// ReadAll reads r, which is expected to hold size bytes if that is positive.
func ReadAll(r io.Reader, size int64, limit int) ([]byte, error) {
	if size <= int64(limit) {
		// Unlike io.ReadAll, this takes one allocation where the size is known.
		if size <= 0 {
			size = 511
		}
		buf := make([]byte, 0, size+1)
		for len(buf) <= limit {
			n, err := r.Read(buf[len(buf):cap(buf)])
			buf = buf[:len(buf)+n]
			switch {
			case errors.Is(err, io.EOF) && len(buf) <= limit:
				return buf, nil
			case err != nil && len(buf) <= limit:
				return nil, err
			case len(buf) == cap(buf):
				buf = append(make([]byte, 0, min(4*len(buf), limit+1)), buf...)
			}
		}
	}
	return nil, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)
}

// described shows only causes that are known to quote no request and no answer.
// Middleware is free to put a body or a header into its errors.
type described struct {
	text  string
	cause error
}

func (d described) Unwrap() error { return d.cause }

func (d described) Error() string {
	var network *net.OpError
	var certificate *tls.CertificateVerificationError
	switch {
	case errors.As(d.cause, &network):
		return d.text + ": " + network.Error()
	case errors.As(d.cause, &certificate):
		return d.text + ": " + certificate.Error()
	}
	for _, known := range []error{context.DeadlineExceeded, context.Canceled, ErrTooLarge, io.ErrUnexpectedEOF, io.EOF} {
		if errors.Is(d.cause, known) {
			return d.text + ": " + known.Error()
		}
	}
	return d.text
}
