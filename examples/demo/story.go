package main

import (
	"context"
	"net/http"
	"time"

	"github.com/idem/idem"
)

func (s *stage) sdkAlone(ctx context.Context) {
	c, sdk := credit{To: "acct_41", Dollars: 250}, s.settings.sdk(http.DefaultTransport)
	s.say("A credit of 250 USD times out. Did the money move?")
	s.say("The calls below go through the real stripe-go to a simulated Stripe.")
	s.say(`Each "ledger" is Stripe's own account of what it has paid.`)

	s.say("\n1. THE SDK ALONE")
	s.say("\n  Stripe pays, but its answer comes too late.")
	transfer, err := c.send(s.timeout(ctx), sdk)
	s.showCall(transfer, err, context.DeadlineExceeded)
	s.showLedger(c, 1)

	s.say("\n  The caller saw an error, so it tries again. The SDK makes up a new key.")
	transfer, err = c.send(ctx, sdk)
	s.showCall(transfer, err, nil)
	s.showLedger(c, 2)
	s.conclude("Paid twice, and the caller knows of only one.")
}

func (s *stage) withIdem(ctx context.Context) {
	c := credit{ID: "OP-18", Key: "K-18", To: "acct_42", Dollars: 250}
	step := func(call context.Context, asked credit, want error, state idem.State, source idem.Source) {
		transfer, err := s.pay(call, asked)
		s.showCall(transfer, err, want)
		s.showRecord(ctx, c.ID, state, source)
		s.showLedger(c, 1)
	}
	s.say("\n2. THE SAME CODE ON IDEM, as operation OP-18, with its record in SQLite")
	s.say("\n  The same timeout. The caller is told the truth: nobody knows yet.")
	step(s.timeout(ctx), c, idem.ErrUnknown, idem.Unknown, idem.SourceAnswer)

	s.say("\n  The caller tries again, and times out again. The key is the same.")
	step(s.timeout(ctx), c, idem.ErrUnknown, idem.Unknown, idem.SourceAnswer)

	s.say("\n  Somebody edits the amount, and asks for 275 USD as OP-18.")
	edited := c
	edited.Dollars = 275
	step(ctx, edited, idem.ErrMismatch, idem.Unknown, idem.SourceAnswer)

	s.say("\n  25 hours pass. Stripe has pruned the key, so a resend would pay again.")
	s.say("  The caller tries once more, and idem asks Stripe what happened instead.")
	s.clock.Advance(25 * time.Hour)
	step(ctx, c, nil, idem.Succeeded, idem.SourceLookup)
	s.conclude("Paid once, and the caller has the transfer.")
}

func (s *stage) epilogue(context.Context) {
	s.say("\nNext: examples/demo/service.go has the code that puts idem under the SDK,")
	s.say("and `go run ./examples/demo -console` opens the operator's console.")
}
