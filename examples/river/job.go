package main

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/riverqueue/river"
	"github.com/shopspring/decimal"

	"github.com/idem/idem"
)

// chargeArgs names the charge by its order. The job's own ID would not do: a job
// that is inserted twice has two.
type chargeArgs struct {
	Order         string `json:"order"`
	Cents         int64  `json:"cents"`
	PaymentMethod string `json:"payment_method"`
}

func (chargeArgs) Kind() string { return "charge" }

// chargeWorker may be run any number of times for one order, and charges once.
// Keep Client.Run going beside River: it finishes what a discarded job left open.
type chargeWorker struct {
	river.WorkerDefaults[chargeArgs]
	client    *idem.Client
	stripeURL string
}

func (w *chargeWorker) Work(ctx context.Context, job *river.Job[chargeArgs]) error {
	form := url.Values{
		"amount": {strconv.FormatInt(job.Args.Cents, 10)}, "currency": {"usd"},
		"payment_method": {job.Args.PaymentMethod}, "confirm": {"true"},
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.stripeURL+"/v1/payment_intents", strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	_, err = w.client.Do(ctx, idem.Intent{
		ID: "charge-" + job.Args.Order, Subject: job.Args.Order, Action: "charge", Amount: decimal.New(job.Args.Cents, -2), Currency: "USD",
	}, req)
	return verdict(err, time.Since(job.CreatedAt))
}

// verdict turns idem's error into what River does with a job of that age.
func verdict(err error, age time.Duration) error {
	// A snooze uses up no attempt, so a doubt never ends as a discarded job that
	// somebody takes for a failed payment.
	snooze := river.JobSnooze(min(max(age/2, 200*time.Millisecond), time.Hour))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, idem.ErrUnknown), errors.Is(err, idem.ErrPending):
		return snooze
	case errors.Is(err, idem.ErrFailed), errors.Is(err, idem.ErrCanceled):
		// Only here may the customer be asked to pay another way.
		return river.JobCancel(err)
	case errors.Is(err, idem.ErrUnresolved):
		if e, ok := errors.AsType[*idem.Error](err); ok && e.Operation != nil && e.Operation.Unfinished() {
			return snooze // The operation in the way may yet fail, and make room.
		}
		return river.JobCancel(err)
	case errors.Is(err, idem.ErrInvalid), errors.Is(err, idem.ErrMismatch):
		// No retry mends this job. An earlier one may have charged the order.
		return river.JobCancel(err)
	default:
		// ErrNotExecuted or ErrSecret: River retries with its own backoff.
		return err
	}
}
