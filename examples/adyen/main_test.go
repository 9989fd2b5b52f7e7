package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
)

func TestEachPaymentExecutesOnceAndIsSettled(t *testing.T) {
	var out strings.Builder
	s := newShop(&out)
	require.NoError(t, s.run(t.Context()))

	assert.Equal(t, `Europe executes two payments, and both answers are lost.
  pay-order-1: unknown
  pay-order-2: unknown
The service fails over to the US, where the keys mean nothing.
  pay-order-1: unknown, needs review (scope_changed)
  pay-order-2: unknown, needs review (scope_changed)
  requests sent again: 0
The first payment's webhook arrives. The second's never does.
  answered 200
  pay-order-1: succeeded as PSP0000000000002, by event
The next day's settlement details report is imported.
  4 rows: 1 settled, 1 agreed, 2 ignored
  pay-order-2: succeeded as PSP0000000000004, by report
Adyen's ledger has 2 payments.
`, out.String())

	for _, r := range s.eu.Requests() {
		assert.NotEqual(t, "us", r.Region)
	}
	effects := s.eu.Effects()
	require.Len(t, effects, len(orders))
	for _, effect := range effects {
		op, err := s.store.Get(t.Context(), "pay-"+effect.Reference)
		require.NoError(t, err)
		assert.Equal(t, idem.Succeeded, op.State)
		assert.Equal(t, effect.ObjectID, op.ProviderRef)
		assert.Equal(t, effect.Amount.String(), op.Amount.String())
	}
}
