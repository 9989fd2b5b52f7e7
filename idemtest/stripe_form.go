package idemtest

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// stripeForm reads a request's parameters, and keeps the first thing wrong with them.
type stripeForm struct {
	url.Values
	refusal *reply
}

func parseStripeForm(c *apiCall) *stripeForm {
	values, err := url.ParseQuery(c.Body + "&" + c.Query)
	f := &stripeForm{Values: values}
	if err != nil {
		f.refuse("", "", "The form is malformed: "+err.Error())
	}
	return f
}

func (f *stripeForm) refuse(code, param, message string) {
	if f.refusal == nil {
		f.refusal = stripeError(http.StatusBadRequest, code, param, message)
	}
}

func (f *stripeForm) required(name string) string {
	if f.Get(name) == "" {
		f.refuse("parameter_missing", name, "Missing required param: "+name+".")
	}
	return f.Get(name)
}

func (f *stripeForm) integer(name string, absent int64) int64 {
	if !f.Has(name) {
		return absent
	}
	n, err := strconv.ParseInt(f.Get(name), 10, 64)
	if err != nil {
		f.refuse("parameter_invalid_integer", name, "Invalid integer for "+name+".")
	}
	return n
}

// amount reads a positive amount. One that was left out is zero.
func (f *stripeForm) amount(name string) int64 {
	n := f.integer(name, 0)
	if f.Has(name) && n < 1 {
		f.refuse("parameter_invalid_integer", name, "The "+name+" must be at least 1.")
	}
	return n
}

func (f *stripeForm) currency() string {
	currency := strings.ToLower(f.required("currency"))
	if len(currency) != 3 {
		f.refuse("", "currency", "Invalid currency.")
	}
	return currency
}

// object starts an object from the amount, currency and notes that most endpoints take.
func (f *stripeForm) object(kind string) *stripeObject {
	f.required("amount")
	o := f.notes(kind)
	o.amount, o.currency = f.amount("amount"), f.currency()
	if o.currency == "isk" || o.currency == "ugx" || kind == "payout" && (o.currency == "huf" || o.currency == "twd") {
		if o.amount%100 != 0 {
			f.refuse("", "amount", "The amount must be a multiple of 100 in this currency.")
		}
	}
	return o
}

func (f *stripeForm) notes(kind string) *stripeObject {
	return &stripeObject{
		kind: kind, metadata: f.metadata(), description: f.Get("description"),
		customer: f.Get("customer"), group: f.Get("transfer_group"),
	}
}

func (f *stripeForm) metadata() map[string]string {
	metadata := map[string]string{}
	withinLimits := true
	for param := range f.Values {
		if name, ok := strings.CutPrefix(param, "metadata["); ok && f.Get(param) != "" {
			name = strings.TrimSuffix(name, "]")
			metadata[name] = f.Get(param)
			withinLimits = withinLimits && utf8.RuneCountInString(name) <= 40 && utf8.RuneCountInString(metadata[name]) <= 500
		}
	}
	if !withinLimits || len(metadata) > 50 {
		f.refuse("", "metadata", "Metadata has at most 50 keys of 40 characters, with values of 500.")
	}
	return metadata
}

// names returns the parameters in an order that is the same on every run.
func (f *stripeForm) names() []string { return slices.Sorted(maps.Keys(f.Values)) }

func (f *stripeForm) unknown(name string) {
	f.refuse("parameter_unknown", name, "Received unknown parameter: "+name)
}

// noMetadata refuses metadata on an endpoint that takes none.
func (f *stripeForm) noMetadata() {
	if len(f.metadata()) > 0 {
		f.unknown("metadata")
	}
}
