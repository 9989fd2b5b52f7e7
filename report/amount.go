package report

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/shopspring/decimal"

	"github.com/idem/idem/providers"
)

// amount is the size of an amount, in thousandths: no currency has a finer unit
// at Adyen. Its sign says only which side of Adyen's books a row is on.
type amount int64

const (
	amountDecimals = 3
	maxWholeDigits = 15
	maxAmountText  = 64
)

func (a amount) decimal() decimal.Decimal { return decimal.New(int64(a), -amountDecimals) }

var errNotAmount = errors.New("is not an amount like 1234.50")

// parseAmount reads an amount as Adyen writes it or a spreadsheet shows it. An
// empty cell is 0.
func parseAmount(text, currency string) (amount, error) {
	if len(text) > maxAmountText {
		return 0, errNotAmount
	}
	if text = unsigned(text, currency); text == "" {
		return 0, nil
	}
	decimals, _ := providers.ISO4217(currency)
	asPoint, pointOK := readNumber(text, '.')
	asComma, commaOK := readNumber(text, ',')
	if pointOK && commaOK && asPoint != asComma {
		// One separator with three digits behind it. The currency may rule a reading out.
		small := min(asPoint, asComma)
		switch {
		case !small.fits(decimals):
			return max(asPoint, asComma), nil
		case decimals == amountDecimals && small == asPoint:
			return small, nil // as Adyen writes it
		}
		return 0, fmt.Errorf("could be %s or %s %s; import the file as Adyen wrote it", small.decimal(), max(asPoint, asComma).decimal(), currency)
	}
	a := max(asPoint, asComma)
	switch {
	case !pointOK && !commaOK:
		return 0, errNotAmount
	case !a.fits(max(decimals, 2)): // Adyen has cents where the standard has none, as in CLP.
		return 0, fmt.Errorf("has more decimals than %s", currency)
	}
	return a, nil
}

func (a amount) fits(decimals int32) bool {
	return decimals >= amountDecimals || a%[...]amount{1000, 100, 10}[decimals] == 0
}

// unsigned takes off what number formats put around the digits.
func unsigned(text, currency string) string {
	text = strings.TrimSuffix(strings.TrimPrefix(text, currency), currency)
	return strings.TrimFunc(text, func(r rune) bool {
		return (r < '0' || r > '9') && (strings.ContainsRune("-+−()'", r) || unicode.IsSpace(r) || unicode.Is(unicode.Sc, r))
	})
}

// readNumber reads digits with the given decimal mark. The other mark, a space or
// an apostrophe may group them, in threes or as in India.
func readNumber(text string, mark byte) (n amount, ok bool) {
	whole, fraction := text, ""
	if i := strings.IndexByte(text, mark); i >= 0 {
		whole, fraction = text[:i], text[i+1:]
	}
	var digits, group int
	var separator rune
	for _, r := range whole {
		switch {
		case r >= '0' && r <= '9' && digits < maxWholeDigits:
			n, digits, group = n*10+amount(r-'0'), digits+1, group+1
		case !strings.ContainsRune(".,'’ \u00a0\u202f", r), n == 0, group > 3, separator != 0 && (r != separator || group < 2):
			return 0, false
		default:
			separator, group = r, 0
		}
	}
	if (separator != 0 && group != 3) || digits+len(fraction) == 0 {
		return 0, false
	}
	if fraction = strings.TrimRight(fraction, "0"); len(fraction) > amountDecimals {
		return 0, false
	}
	for i := range amountDecimals {
		n *= 10
		if i < len(fraction) {
			if fraction[i] < '0' || fraction[i] > '9' {
				return 0, false
			}
			n += amount(fraction[i] - '0')
		}
	}
	return n, true
}
