package providers

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/payload"
)

type condition struct {
	path    string
	allowed []string
}

type conditions []condition

func compile(fields Fields) conditions {
	return mapped(slices.Sorted(maps.Keys(fields)), func(path string) condition {
		return condition{path, strings.Split(fields[path], "|")}
	})
}

// allows takes a value's text, and whether it is there and not empty.
func (c *condition) allows(text []byte, there bool) bool {
	for _, want := range c.allowed {
		if (want == "*" && there) || (want == "" && !there) || (there && want != "" && want == string(text)) {
			return true
		}
	}
	return false
}

func (cs conditions) hold(body payload.Value) bool {
	for i := range cs {
		if !every(body, cs[i].path, func(v payload.Value, repeated bool) bool {
			text := v.Bytes()
			return !repeated && cs[i].allows(text, len(text) > 0 || v.Raw() != nil)
		}) {
			return false
		}
	}
	return true
}

// every reports whether f holds for each value at a path that may have a *. An
// array that is empty or missing counts as one missing value.
func every(v payload.Value, path string, f func(v payload.Value, repeated bool) bool) bool {
	star := strings.IndexByte(path, '*')
	if star < 1 {
		return f(v.Find(path))
	}
	array, repeated := v.Find(path[:star-1])
	empty := true
	for item := range array.Items() {
		if empty = false; !every(item, strings.TrimPrefix(path[star+1:], "."), f) {
			return false
		}
	}
	return !empty || f(payload.Value{}, repeated)
}

type rule struct {
	Rule
	header, body conditions
}

func compileRule(r Rule) rule {
	header := compile(r.Header)
	for i := range header {
		header[i].path = http.CanonicalHeaderKey(header[i].path)
	}
	return rule{r, header, compile(r.Body)}
}

// firstRule returns the first rule that fits, or nil.
func firstRule(rules []rule, answer *idem.Response, body payload.Value, ownFormat bool) *rule {
	for i := range rules {
		r := &rules[i]
		if (ownFormat || r.AnyFormat) && (len(r.Status) == 0 || slices.Contains(r.Status, answer.StatusCode)) && r.fitsHeader(answer.Header) && r.body.hold(body) {
			return r
		}
	}
	return nil
}

func (r *rule) fitsHeader(header http.Header) bool {
	for i := range r.header {
		if text := headerValue(header, r.header[i].path); !r.header[i].allows([]byte(text), text != "") {
			return false
		}
	}
	return true
}

// headerValue is Header.Get for a name that is canonical already.
func headerValue(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// firstText returns the text at the first of the paths that has any.
func firstText(body payload.Value, paths []string) string {
	for _, path := range paths {
		if text := body.Get(path).Text(); text != "" {
			return text
		}
	}
	return ""
}

// Shorthands for the rules of the built-in profiles.

func executed(body Fields) Rule { return Rule{Body: body, Outcome: idem.OutcomeExecuted} }
func pending(body Fields) Rule  { return Rule{Body: body, Outcome: idem.OutcomePending} }
func declined(body Fields) Rule { return Rule{Body: body, Outcome: idem.OutcomeDeclined} }

func awaitsCustomer(body Fields) Rule {
	return Rule{Body: body, Outcome: idem.OutcomePending, AwaitsCustomer: true}
}

func status(values string) Fields { return Fields{"status": values} }

func partial(r Rule) Rule {
	r.Partial = true
	return r
}

func anyFormat(r Rule) Rule {
	r.AnyFormat = true
	return r
}

var (
	// Whoever asks for credentials has not passed the request on.
	unauthenticated = Rule{Status: []int{401}, Outcome: idem.OutcomeNotRun, AnyFormat: true}
	unauthorized    = Rule{Status: []int{401, 403}, Outcome: idem.OutcomeNotRun}
	rateLimited     = Rule{Status: []int{429}, Outcome: idem.OutcomeNotRun, Retry: true}
	stillRunning    = Rule{Status: []int{409}, Retry: true}
)
