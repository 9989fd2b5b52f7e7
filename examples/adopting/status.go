package adopting

import (
	"context"
	"errors"

	"github.com/idem/idem"
)

// Status is what the checkout acts on.
type Status string

// The statuses.
const (
	Done       Status = "done"       // the money has moved
	Pending    Status = "pending"    // Stripe has it, and decides later
	Declined   Status = "declined"   // this attempt will never execute
	TryAgain   Status = "try again"  // this attempt has not executed yet
	Confirming Status = "confirming" // the money may have moved
	Blocked    Status = "blocked"    // idem refused the call, and sent nothing
)

// status says where the operation stands after an SDK call with ctx.
func status(ctx context.Context) Status {
	switch _, err := idem.ResultOf(ctx); {
	case err == nil:
		return Done
	case errors.Is(err, idem.ErrPending):
		return Pending
	case errors.Is(err, idem.ErrFailed), errors.Is(err, idem.ErrCanceled):
		return Declined
	case errors.Is(err, idem.ErrNotExecuted):
		return TryAgain
	case errors.Is(err, idem.ErrUnknown):
		return Confirming
	default:
		return Blocked
	}
}
