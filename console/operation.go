package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/idem/idem"
	api "github.com/idem/idem/internal/consoleapi"
)

// maxForm bounds the body of a single decision.
const maxForm = 64 << 10

func (v *visit) show() (api.Detail, error) {
	return v.described(v.Client.Get(v.r.Context(), v.query.Get("id")))
}

func (v *visit) described(op *idem.Operation, err error) (api.Detail, error) {
	if err != nil {
		return api.Detail{}, err
	}
	return detail(op, v.Client.Now()), nil
}

// isOutcome tells an error that describes an operation from one of the store.
func isOutcome(err error) bool {
	var e *idem.Error
	return errors.As(err, &e) && e.Operation != nil &&
		(errors.Is(err, idem.ErrUnknown) || errors.Is(err, idem.ErrPending) || errors.Is(err, idem.ErrExecuted))
}

func (v *visit) reconcile() (*idem.Operation, error) {
	op, err := v.Client.Reconcile(v.r.Context(), v.query.Get("id"))
	if isOutcome(err) {
		v.logCause(err)
		return nil, &problem{http.StatusBadGateway, "provider", "The provider could not be asked. The service's log has the cause."}
	}
	if err == nil {
		v.audit("reconciled", "id", op.ID)
	}
	return op, err
}

// resolver is a client, or a dry run.
type resolver interface {
	Resolve(ctx context.Context, id string, d idem.Decision) (*idem.Operation, error)
}

// decide records the user's decision. To cancel an Unknown operation only stops
// its sending, which is no error: its state says that the doubt remains.
func (v *visit) decide(r resolver, id string, d api.Decision) (*idem.Operation, error) {
	op, err := r.Resolve(v.r.Context(), id, idem.Decision{
		State: d.State, Actor: v.user.Name, Revision: d.Revision,
		Reason: strings.TrimSpace(d.Reason), ProviderRef: strings.TrimSpace(d.ProviderRef),
	})
	switch {
	case !isOutcome(err):
		return op, err
	case op.State == idem.Accepted || op.State == idem.Succeeded:
		return nil, &problem{http.StatusConflict, "too_late", "The provider has " + id + " already, so it cannot be canceled."}
	}
	return op, nil
}

func (v *visit) resolve(d api.Decision) (*idem.Operation, error) {
	if !d.State.Settled() {
		return nil, invalid("Say whether it executed (succeeded) or not (failed).")
	}
	op, err := v.decide(v.Client, v.query.Get("id"), d)
	if err == nil {
		v.audit("decided", "id", op.ID, "decision", d.State)
	}
	return op, err
}

func (v *visit) reconcileJSON() (api.Detail, error) { return v.described(v.reconcile()) }
func (v *visit) resolveJSON() (api.Detail, error)   { return v.decideJSON("") }
func (v *visit) cancelJSON() (api.Detail, error)    { return v.decideJSON(idem.Canceled) }

func (v *visit) decideJSON(implied idem.State) (api.Detail, error) {
	if err := v.allowOnly("id"); err != nil {
		return api.Detail{}, err
	}
	d := api.Decision{State: implied}
	body := json.NewDecoder(http.MaxBytesReader(v.w, v.r.Body, maxForm))
	body.DisallowUnknownFields()
	if err := body.Decode(&d); err != nil {
		return api.Detail{}, unreadable(err)
	}
	if implied != "" && d.State != implied {
		return api.Detail{}, invalid("A cancel takes no state.")
	}
	return v.described(v.resolve(d))
}

// allowOnly refuses other parameters, so that a write never goes ahead under a
// "dry_run" that was misspelt, or that its route does not have.
func (v *visit) allowOnly(names ...string) error {
	for name := range v.query {
		if name != "api" && !slices.Contains(names, name) {
			return invalid("This route has no parameter %q. It takes %s.", name, strings.Join(names, ", "))
		}
	}
	return nil
}

func unreadable(err error) error {
	if limit := new(http.MaxBytesError); errors.As(err, &limit) {
		return err
	}
	return invalid("The request cannot be read: %v.", err)
}

type operationPage struct {
	frame
	api.Detail
	Timeline timeline
	// Notice says what an action did, and Problem why it was refused.
	Notice, Problem string
	// Typed is what a refused form held.
	Typed api.Decision
}

func (p operationPage) Unfinished() bool { return !p.State.Settled() || p.Review != "" }
func (p operationPage) Cancelable() bool {
	return !p.Stopped && (p.State == idem.Ready || p.State == idem.Unknown)
}

func (v *visit) operationPage() error { return v.renderOperation(http.StatusOK, "", api.Decision{}) }

func (v *visit) renderOperation(status int, refusal string, typed api.Decision) error {
	d, err := v.show()
	if err != nil {
		return err
	}
	return v.render(status, "operation", operationPage{
		v.frame(d.ID, ""), d, newTimeline(&d), notice(v.query.Get("done"), &d), refusal, typed,
	})
}

// notice takes its facts from the record, since anybody can write a link.
func notice(done string, d *api.Detail) string {
	var last api.Entry
	if n := len(d.History); n > 0 {
		last = d.History[n-1]
	}
	switch {
	case done == "reconcile" && last.Source == idem.SourceLookup:
		return last.Summary + ". The state is " + string(d.State) + "."
	case done == "reconcile":
		return "Nothing new was learnt, and the state is " + string(d.State) + ". Not every provider can be asked."
	case done == "cancel" && d.State == idem.Canceled:
		return "It is canceled, and will never be sent."
	case done == "cancel" && d.Stopped && d.State == idem.Unknown:
		return "Sending has stopped. It may still have executed, so it stays in doubt."
	case done == "resolve" && last.Source == idem.SourceOperator:
		return last.Summary + ". The decision is recorded."
	}
	return ""
}

func (v *visit) operationForm() (err error) {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	if err := v.r.ParseForm(); err != nil {
		return unreadable(err)
	}
	form := v.r.PostForm
	d := api.Decision{State: idem.State(form.Get("state")), Reason: form.Get("reason"), ProviderRef: form.Get("provider_ref")}
	d.Revision, _ = strconv.ParseInt(form.Get("revision"), 10, 64) // Resolve refuses 0.
	action := form.Get("action")
	switch action {
	case "reconcile":
		_, err = v.reconcile()
	case "cancel":
		d.State = idem.Canceled
		fallthrough
	case "resolve":
		_, err = v.resolve(d)
	default:
		return invalid("The form names no action.")
	}
	if err == nil {
		// http.Redirect would put a path before it, which lacks a stripped prefix.
		v.w.Header().Set("Location", linkTo(v.query.Get("id"))+"&done="+action)
		v.w.WriteHeader(http.StatusSeeOther)
		return nil
	}
	p := v.explain(err)
	if p.status == http.StatusServiceUnavailable {
		return p
	}
	if p.code == "stale" {
		p.message = "This operation changed while you were looking at it, so your decision was not recorded. Read the timeline, and decide again."
	}
	return v.renderOperation(p.status, p.message, d)
}
