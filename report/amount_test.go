package report

import (
	"strings"
	"testing"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAmountIsReadAsSpreadsheetsShowIt(t *testing.T) {
	for _, c := range [][3]string{
		{"12.50", "EUR", "12.5"}, {"12,5", "EUR", "12.5"}, {"12", "EUR", "12"}, {".5", "EUR", "0.5"}, {"12.5000", "EUR", "12.5"},
		{"-12.50", "EUR", "12.5"}, {"(12.50)", "EUR", "12.5"}, {"12.50-", "EUR", "12.5"}, {"−12,50", "EUR", "12.5"}, {"-", "EUR", "0"},
		{"€ 12,50", "EUR", "12.5"}, {"12.50 EUR", "EUR", "12.5"}, {"-$12.50", "USD", "12.5"},
		{"1,234.50", "EUR", "1234.5"}, {"1.234,50", "EUR", "1234.5"}, {"1\u202f234,50", "EUR", "1234.5"}, {"1'234.50", "CHF", "1234.5"},
		{"12,34,567.00", "INR", "1234567"}, {"1,234", "EUR", "1234"}, {"1.234.567", "EUR", "1234567"},
		{"1,500", "JPY", "1500"}, {"1500.00", "JPY", "1500"}, {"1500.50", "CLP", "1500.5"},
		{"1.234", "KWD", "1.234"}, {"0,234", "KWD", "0.234"}, {"1234,567", "KWD", "1234.567"}, {"1,234.000", "KWD", "1234"},
	} {
		got, err := parseAmount(c[0], c[1])
		if assert.NoError(t, err, c[0]) {
			assert.Equal(t, c[2], got.decimal().String(), c[0])
		}
	}
}

func TestDoubtfulAmountIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"1,234", "KWD", "could be 1.234 or 1234"}, {"12,500", "EUR", "could be 12.5 or 12500"}, {"1.000", "EUR", "could be 1 or 1000"},
		{"1234.567", "EUR", "more decimals than EUR"}, {"12.499999999", "EUR", "not an amount"}, {"1.25E+03", "EUR", "not an amount"},
		{"12.50 USD", "EUR", "not an amount"}, {"1,2,3", "EUR", "not an amount"}, {"12 50", "EUR", "not an amount"}, {".", "EUR", "not an amount"},
		{"12.05.2027", "EUR", "not an amount"}, {"12. Mai", "EUR", "not an amount"}, {"1234567890123456", "EUR", "not an amount"},
	} {
		_, err := parseAmount(c[0], c[1])
		assert.ErrorContains(t, err, c[2], c[0])
	}
}

// Adyen's own spelling is always read exactly, and no reading of any text gains or
// loses a digit.
func FuzzParseAmount(f *testing.F) {
	f.Add("1.234,50", uint32(123450), uint8(0))
	f.Add("1,234", uint32(1234), uint8(2))
	f.Add("(1 500)", uint32(1500), uint8(1))
	f.Fuzz(func(t *testing.T, text string, minor uint32, which uint8) {
		currency, decimals := [...]string{"EUR", "JPY", "KWD"}[which%3], [...]int32{2, 0, 3}[which%3]
		want := decimal.New(int64(minor), -decimals)
		got, err := parseAmount(want.StringFixed(decimals), currency)
		require.NoError(t, err)
		require.True(t, want.Equal(got.decimal()))

		significant := func(s string) string {
			return strings.Trim(strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r < '0' || r > '9' }), ""), "0")
		}
		if got, err := parseAmount(text, currency); err == nil {
			require.Equal(t, significant(text), significant(got.decimal().String()))
		}
	})
}
