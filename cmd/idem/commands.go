package main

import (
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/idem/idem"
	api "github.com/idem/idem/internal/consoleapi"
)

var commands = []command{
	{"list", "[NAME]", "List the queue, most urgent first, or find operations.",
		`NAME is the whole of an ID, key, mark, subject, target or provider reference.

  idem list
  idem list acct_42
  idem list -state failed -provider stripe -from 24h`, list},
	{"show", "ID", "Show an operation, its timeline and what to do about it.", "  idem show OP-18", show},
	{"reconcile", "ID", "Ask the provider what became of an operation.",
		`It never sends the action. It exits with 3 if the operation is still in doubt or under review.

  idem reconcile OP-18`, reconcile},
	{"resolve", "[ID]", "Record your decision on an operation, or a CSV file of decisions.",
		`The revision is the one that "idem show" gave: the decision is refused if evidence has come since.
With -file it exits with 3 if any row is refused.

  idem resolve OP-18 -as executed -revision 7 -ref tr_123 -reason "Seen in the dashboard"
  idem resolve OP-18 -as not-executed -revision 7 -reason "Support found no such transfer"
  idem resolve -file decisions.csv -dry-run`, resolve},
	{"cancel", "ID", "Make sure that nothing more is sent for an operation.",
		`It exits with 3 if an earlier attempt may have executed: sending has stopped, and the doubt stays.

  idem cancel OP-18 -reason "The order was withdrawn"`, cancel},
	{"import", "FILE", "Apply one of Adyen's reports as evidence.",
		`FILE may be - for standard input. Importing twice changes nothing. It exits with 3 if any row
conflicts or cannot be read.

  idem import -dry-run payment_accounting.csv
  idem import payment_accounting.csv`, importReport},
	{"export", "[NAME]", "Write the queue, or any other selection, as CSV.",
		`Fill in its columns decision and reason, and give it to "idem resolve -file".

  idem export -o decisions.csv
  idem export -state all -from 2027-01-01 -before 2027-02-01 -o january.csv`, export},
	{"stats", "", "Count what is unfinished, and the money in doubt.", "  idem stats\n  idem stats -check -json", stats},
	{"secret", "", "Print a new secret for idem.ParseSecret.", "It needs no console.\n\n  idem secret", secret},
}

// Timeouts. A lookup may read many pages at the provider.
const (
	short = 2 * time.Minute
	long  = 2 * time.Hour
)

// filters declares the flags that select operations, and returns the query that they fill.
func (c *invocation) filters() url.Values {
	query := url.Values{}
	for name, usage := range map[string]string{
		"state":    "the `state`: unknown, accepted, ready, succeeded, failed, canceled, or unfinished, queue or all",
		"provider": "the provider's `name`",
		"review":   "the `reason` for review, such as window_closed, or any",
		"from":     "created at this `time` or later: 2027-01-31, 2027-01-31T14:30 (UTC), or 90m or 7d for that long ago",
		"before":   "created before this `time`",
	} {
		c.flags.Func(name, usage, func(value string) error {
			query.Set(name, value)
			return nil
		})
	}
	return query
}

func list(c *invocation) func(string) error {
	c.printing(short)
	query := c.filters()
	limit := c.flags.Uint("limit", 50, "the most operations to list, or 0 for all")
	return func(name string) error {
		query.Set("q", name)
		all := api.List{Operations: []api.Operation{}}
		for {
			size := uint(1000)
			if *limit > 0 {
				size = min(size, *limit-uint(len(all.Operations)))
			}
			query.Set("limit", fmt.Sprint(size))
			query.Set("after", all.Next)
			page, err := fetch[api.List](c, "list", query, nil)
			if err != nil {
				return err
			}
			all.At, all.Next, all.Operations = page.At, page.Next, append(all.Operations, page.Operations...)
			if all.Next == "" || (*limit > 0 && uint(len(all.Operations)) >= *limit) {
				return output(c, all, printList, false)
			}
		}
	}
}

func named(id string) url.Values { return url.Values{"id": {id}} }

func show(c *invocation) func(string) error {
	c.printing(short)
	return func(id string) error {
		op, err := fetch[api.Detail](c, "operation", named(id), nil)
		if err != nil {
			return err
		}
		return output(c, op, printDetail, false)
	}
}

// act posts an action on one operation, and prints what became of it.
func (c *invocation) act(route, id string, d api.Decision, forPeople func(*screen, api.Detail)) error {
	op, err := fetch[api.Detail](c, route, named(id), decisionPayload(d))
	if err != nil {
		return err
	}
	return output(c, op, forPeople, op.InDoubt || op.Review != "")
}

func reconcile(c *invocation) func(string) error {
	c.printing(short)
	return func(id string) error { return c.act("reconcile", id, api.Decision{}, printReconciled) }
}

func resolve(c *invocation) func(string) error {
	c.printing(10 * time.Minute)
	var d api.Decision
	as := c.flags.String("as", "", "the `outcome`: executed or not-executed")
	c.flags.StringVar(&d.Reason, "reason", "", "what you saw, and where")
	c.flags.Int64Var(&d.Revision, "revision", 0, "the revision that you looked at")
	c.flags.StringVar(&d.ProviderRef, "ref", "", "the provider's `reference`, if there is one")
	file := c.flags.String("file", "", "a CSV `file` of decisions, or - for standard input, in place of ID")
	dryRun := c.flags.Bool("dry-run", false, "with -file, show what each row would do, and change nothing")
	return func(id string) error {
		d.State = api.ParseDecision(*as)
		switch {
		case *file != "" && (id != "" || *as != "" || d != api.Decision{}):
			return usageError("-file takes no ID, -as, -reason, -revision or -ref: each row has its own")
		case *file != "":
			result, err := upload[api.Decisions](c, "decisions", *file, *dryRun)
			if err != nil {
				return err
			}
			return output(c, result, printDecisions, result.Refused > 0)
		case *dryRun:
			return usageError("-dry-run needs -file; nothing was changed")
		case id == "":
			return usageError("name an operation, or a -file of decisions")
		case d.State != idem.Succeeded && d.State != idem.Failed:
			return usageError("-as must be executed or not-executed")
		case d.Reason == "" || d.Revision < 1:
			return usageError(`give a -reason, and the -revision that "idem show" printed`)
		}
		return c.act("resolve", id, d, printOutcome)
	}
}

func cancel(c *invocation) func(string) error {
	c.printing(short)
	var d api.Decision
	c.flags.StringVar(&d.Reason, "reason", "", "why it must not be sent")
	c.flags.Int64Var(&d.Revision, "revision", 0, "refuse if there is evidence newer than this revision")
	return func(id string) error {
		if d.Reason == "" {
			return usageError("give a -reason")
		}
		if d.Revision == 0 { // To stop sending is safe whatever the evidence.
			op, err := fetch[api.Detail](c, "operation", named(id), nil)
			if err != nil {
				return err
			}
			d.Revision = op.Revision
		}
		return c.act("cancel", id, d, printOutcome)
	}
}

func importReport(c *invocation) func(string) error {
	c.printing(long)
	dryRun := c.flags.Bool("dry-run", false, "show what it would do, and change nothing")
	return func(file string) error {
		result, err := upload[api.Report](c, "report", file, *dryRun)
		if err != nil {
			return err
		}
		return output(c, result, printReport, result.Conflicted.Count+result.Unreadable.Count > 0)
	}
}

func upload[T any](c *invocation, route, path string, dryRun bool) (result T, err error) {
	body, done, err := c.open(path)
	if err != nil {
		return result, err
	}
	defer done()
	return fetch[T](c, route, url.Values{"dry_run": {strconv.FormatBool(dryRun)}}, body)
}

func export(c *invocation) func(string) error {
	c.remote(long)
	query := c.filters()
	path := c.flags.String("o", "", "the `file` to write, which appears only once it is complete")
	return func(name string) error {
		query.Set("q", name)
		return c.call("export", query, nil, c.saveTo(*path))
	}
}

func stats(c *invocation) func(string) error {
	c.printing(short)
	check := c.flags.Bool("check", false, "exit with 3 if anything needs review, or a key's window closes within an hour")
	return func(string) error {
		s, err := fetch[api.Stats](c, "stats", url.Values{}, nil)
		if err != nil {
			return err
		}
		return output(c, s, printStats, *check && s.UnderReview+s.WindowsClosing > 0)
	}
}

func secret(c *invocation) func(string) error {
	return func(string) error {
		_, err := fmt.Fprintln(c.stdout, idem.NewSecret().Base64())
		return err
	}
}
