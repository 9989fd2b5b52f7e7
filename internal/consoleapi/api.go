// Package consoleapi holds the types of the console's JSON API, which the console
// writes and the command line reads. docs/console.md describes them.
//
// Each field is listed by hand, so that no sealed body or hash can slip in.
package consoleapi

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/idem/idem"
)

// Header is on each of the console's responses, and tells them from a proxy's.
const Header = "Idem-Console"

// ExportFailed is the last line of an export that broke off.
const ExportFailed = "EXPORT FAILED: this file is incomplete"

// User is who the console takes the caller to be.
type User struct {
	Name     string `json:"name"`
	CanWrite bool   `json:"can_write"`
}

// Operation is what a list says of an operation.
type Operation struct {
	ID           string          `json:"id"`
	Revision     int64           `json:"revision"`
	State        idem.State      `json:"state"`
	Review       idem.Review     `json:"review,omitempty"`
	InDoubt      bool            `json:"in_doubt"`
	Stopped      bool            `json:"stopped,omitempty"`
	Action       string          `json:"action,omitempty"`
	Target       string          `json:"target,omitempty"`
	Amount       decimal.Decimal `json:"amount"`
	Currency     string          `json:"currency,omitempty"`
	Subject      string          `json:"subject,omitempty"`
	Provider     string          `json:"provider,omitempty"`
	ProviderRef  string          `json:"provider_ref,omitempty"`
	Key          string          `json:"key"`
	Created      time.Time       `json:"created"`
	Since        time.Time       `json:"since"`
	WindowCloses time.Time       `json:"window_closes,omitzero"`
	// Status says in a few words why it needs review, or what it waits for.
	Status string `json:"status"`
}

// Detail is all that the console shows of an operation.
type Detail struct {
	Operation

	At           time.Time         `json:"at"`
	Advice       Advice            `json:"advice"`
	Actor        string            `json:"actor,omitempty"`
	Reason       string            `json:"reason,omitempty"`
	Version      string            `json:"version,omitempty"`
	Params       map[string]string `json:"params,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Replaces     string            `json:"replaces,omitempty"`
	ReplacedBy   string            `json:"replaced_by,omitempty"`
	Account      string            `json:"account,omitempty"`
	Subaccount   string            `json:"subaccount,omitempty"`
	Mode         string            `json:"mode,omitempty"`
	Method       string            `json:"method,omitempty"`
	URL          string            `json:"url,omitempty"`
	Mark         string            `json:"mark,omitempty"`
	RequestID    string            `json:"request_id,omitempty"`
	Code         string            `json:"code,omitempty"`
	Attempts     int               `json:"attempts"`
	WindowOpened time.Time         `json:"window_opened,omitzero"`
	QuietAt      time.Time         `json:"quiet_at,omitzero"`
	NotAfter     time.Time         `json:"not_after,omitzero"`
	Next         idem.Step         `json:"next,omitempty"`
	NextAt       time.Time         `json:"next_at,omitzero"`
	// Untold says that the worker's handler has yet to acknowledge the latest news.
	Untold  bool    `json:"untold"`
	History []Entry `json:"history"`
	Omitted int     `json:"omitted,omitempty"`
}

// MayStillArrive reports whether "did not execute" would be refused for now.
func (d Detail) MayStillArrive() bool { return d.State == idem.Unknown && d.At.Before(d.QuietAt) }

// Advice explains an operation's situation to a person.
type Advice struct {
	Title   string   `json:"title"`
	Meaning string   `json:"meaning"`
	Steps   []string `json:"steps,omitempty"`
}

// Entry is one attempt or piece of evidence.
type Entry struct {
	At        time.Time    `json:"at"`
	Summary   string       `json:"summary"`
	Source    idem.Source  `json:"source"`
	Outcome   idem.Outcome `json:"outcome,omitempty"`
	State     idem.State   `json:"state"`
	Review    idem.Review  `json:"review,omitempty"`
	Attempt   int          `json:"attempt,omitempty"`
	Status    int          `json:"http_status,omitempty"`
	Ref       string       `json:"provider_ref,omitempty"`
	RequestID string       `json:"request_id,omitempty"`
	Code      string       `json:"code,omitempty"`
	Actor     string       `json:"actor,omitempty"`
	Note      string       `json:"note,omitempty"`
	Repeats   int          `json:"repeats,omitempty"`
	Last      time.Time    `json:"last,omitzero"`
}

// List is one page of operations. Next, if set, is the "after" of the next page.
type List struct {
	At         time.Time   `json:"at"`
	Operations []Operation `json:"operations"`
	Next       string      `json:"next,omitempty"`
}

// Stats is [idem.Stats].
type Stats struct {
	At             time.Time                  `json:"at"`
	Counts         []Count                    `json:"counts"`
	UnderReview    int                        `json:"under_review"`
	InDoubt        map[string]decimal.Decimal `json:"in_doubt"`
	OldestDoubt    time.Time                  `json:"oldest_doubt,omitzero"`
	WindowsClosing int                        `json:"windows_closing"`
}

// Count is [idem.Count].
type Count struct {
	Provider string      `json:"provider"`
	State    idem.State  `json:"state"`
	Review   idem.Review `json:"review,omitempty"`
	N        int         `json:"count"`
}

// Decision is the body of resolve and, without State and ProviderRef, of cancel.
type Decision struct {
	State       idem.State `json:"state,omitempty"`
	Reason      string     `json:"reason"`
	Revision    int64      `json:"revision"`
	ProviderRef string     `json:"provider_ref,omitempty"`
}

// Decisions is the result of a file of decisions.
type Decisions struct {
	DryRun    bool          `json:"dry_run"`
	Applied   int           `json:"applied"`
	Unchanged int           `json:"unchanged"`
	Refused   int           `json:"refused"`
	Undecided int           `json:"undecided"`
	Rows      []DecisionRow `json:"rows"`
}

// Result is what became of one row of decisions.
type Result string

// The results.
const (
	Applied   Result = "applied"
	Unchanged Result = "unchanged"
	Refused   Result = "refused"
)

// DecisionRow is the result of one row that holds a decision.
type DecisionRow struct {
	Line     int             `json:"line"`
	ID       string          `json:"id"`
	Decision idem.State      `json:"decision,omitempty"`
	Amount   decimal.Decimal `json:"amount"`
	Currency string          `json:"currency,omitempty"`
	Result   Result          `json:"result"`
	Message  string          `json:"message"`
}

// Error is the body of each response whose status is not 200.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }
