package adopting

import (
	"context"
	"errors"
	"time"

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

// status says where an operation stands after an SDK call that returned sdkErr.
func (s *Shop) status(ctx context.Context, id string, sdkErr error) Status {
	switch {
	case errors.Is(sdkErr, idem.ErrUnknown):
		return Confirming
	case errors.Is(sdkErr, idem.ErrNotExecuted):
		return TryAgain
	case errors.Is(sdkErr, idem.ErrUnresolved), errors.Is(sdkErr, idem.ErrMismatch),
		errors.Is(sdkErr, idem.ErrInvalid), errors.Is(sdkErr, idem.ErrSecret):
		return Blocked // a record under this ID would be an earlier call's
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	op, err := s.Idem.Get(ctx, id)
	if err != nil || op.InDoubt() {
		return Confirming
	}
	switch op.State {
	case idem.Succeeded:
		return Done
	case idem.Accepted:
		return Pending
	case idem.Failed, idem.Canceled:
		return Declined
	case idem.Ready:
		return TryAgain
	default:
		return Confirming
	}
}
