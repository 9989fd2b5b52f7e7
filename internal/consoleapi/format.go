package consoleapi

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/idem/idem"
)

// Money writes an amount with every digit that it has, and nothing for none.
func Money(amount decimal.Decimal, currency string) string {
	if amount.IsZero() {
		return ""
	}
	whole, fraction, _ := strings.Cut(amount.String(), ".")
	if len(fraction) == 1 {
		fraction += "0"
	}
	return strings.TrimSuffix(group(whole)+"."+fraction, ".") + " " + currency
}

// Number writes n with its thousands apart.
func Number(n int) string { return group(strconv.Itoa(n)) }

func group(digits string) string {
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Span writes a length of time in its two largest units.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(large, small time.Duration, largeName, smallName string) string {
		if d%large < small || d >= 10*large {
			return fmt.Sprintf("%d %s", d/large, largeName)
		}
		return fmt.Sprintf("%d %s %d %s", d/large, largeName, d%large/small, smallName)
	}
	switch {
	case d >= day:
		return pair(day, time.Hour, "d", "h")
	case d >= time.Hour:
		return pair(time.Hour, time.Minute, "h", "min")
	case d >= time.Minute:
		return fmt.Sprintf("%d min", d/time.Minute)
	}
	return fmt.Sprintf("%d s", max(d, 0)/time.Second)
}

// Relative writes t as seen from now.
func Relative(now, t time.Time) string {
	if t.After(now) {
		return "in " + Span(t.Sub(now))
	}
	return Span(now.Sub(t)) + " ago"
}

// Clock writes a time in UTC, and nothing for the zero time.
func Clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime) + " UTC"
}

// Facts lists what the entry holds besides its summary.
func (e Entry) Facts() []string {
	var facts []string
	add := func(label, value string) {
		if value != "" {
			facts = append(facts, label+value)
		}
	}
	add("", e.Note)
	if e.Status != 0 {
		add("HTTP ", strconv.Itoa(e.Status))
	}
	add("code ", e.Code)
	add("reference ", e.Ref)
	add("request ", e.RequestID)
	if e.Repeats > 0 {
		add(Number(e.Repeats+1)+" times, last at ", Clock(e.Last))
	}
	return facts
}

// ParseDecision reads a person's word for an outcome, and returns "" for any other.
func ParseDecision(word string) idem.State {
	switch strings.Join(strings.Fields(strings.NewReplacer("_", " ", "-", " ").Replace(strings.ToLower(word))), " ") {
	case "succeeded", "executed":
		return idem.Succeeded
	case "failed", "not executed", "did not execute":
		return idem.Failed
	case "canceled", "cancelled", "cancel":
		return idem.Canceled
	}
	return ""
}
