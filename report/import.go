package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/sheet"
)

// A batch ends at whichever comes first. It costs one read of the store, and a
// second if any of its rows is about an operation.
const (
	batchRows  = 500
	batchBytes = 1 << 20
)

// ImportAdyen applies a payment accounting report or a settlement details report.
// It sends nothing to Adyen. A report carries no signature: import only files that
// you fetched from Adyen, and only from the environment that client pays through.
//
// A damaged row is counted as [Unreadable], and is no error. Beside an error, the
// result covers the rows that were dealt with before it, and the same file can be
// imported again.
func ImportAdyen(ctx context.Context, client *idem.Client, r io.Reader, opts Options) (Result, error) {
	im := importer{client: client, apply: client.Apply, onRow: opts.OnRow, result: Result{DryRun: opts.DryRun}}
	if opts.DryRun {
		im.apply, im.unsaved = client.DryRun().Apply, directory{}
	}
	err := im.run(ctx, r)
	if cause := (*sheet.Error)(nil); errors.As(err, &cause) {
		return im.result, fmt.Errorf("%w: %w", ErrFile, cause)
	} else if err != nil {
		return im.result, fmt.Errorf("report: stopped after %d rows: %w", im.result.Rows, err)
	}
	return im.result, nil
}

type importer struct {
	client *idem.Client
	apply  func(context.Context, idem.Source, []idem.Evidence) ([]idem.Observation, error)
	onRow  func(Row)
	result Result
	// unsaved holds operations as a dry run has left them.
	unsaved directory
}

func (im *importer) run(ctx context.Context, r io.Reader) error {
	rows, err := newReader(r)
	batch := make([]record, batchRows)
	for err == nil {
		n := 0
		for end := rows.Offset() + batchBytes; n < batchRows && rows.Offset() < end; n++ {
			if err = rows.read(&batch[n]); err != nil {
				break
			}
		}
		if err := im.importBatch(ctx, batch[:n]); err != nil {
			return err
		}
		clear(batch)
	}
	if err == io.EOF { //nolint:errorlint // An error that wraps io.EOF is a file cut short.
		return nil
	}
	return err
}

func (im *importer) importBatch(ctx context.Context, batch []record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	d, err := im.directory(ctx, batch)
	if err != nil {
		return err
	}
	var evidence []idem.Evidence
	for i := range batch {
		rec := &batch[i]
		if rec.Status != "" {
			continue
		}
		switch pieces, err := d.evidence(rec); {
		case err != nil:
			rec.Status, rec.Problem = Unreadable, err.Error()
		case len(pieces) == 0:
			rec.Status = Unmatched
		default:
			e := pieces[0]
			e.Also = pieces[1:]
			evidence = append(evidence, e)
		}
	}
	var observations []idem.Observation
	if len(evidence) > 0 {
		observations, err = im.apply(ctx, idem.SourceReport, evidence)
	}
	for i := range batch {
		row := &batch[i].Row
		if row.Status == "" {
			if len(observations) == 0 {
				break
			}
			im.note(row, observations[0])
			observations = observations[1:]
		}
		if im.result.add(*row); im.onRow != nil {
			im.onRow(*row)
		}
	}
	return err
}

// maxName is the longest mark that an operation can have.
const maxName = 255

// directory reads the operations that the batch names.
func (im *importer) directory(ctx context.Context, batch []record) (directory, error) {
	wanted := make([]string, 0, 2*len(batch))
	want := func(n names) {
		for _, name := range [...]string{n.ref, n.mark} {
			// The rows of one payment tend to stand together.
			if name != "" && len(name) <= maxName && strings.IndexByte(name, 0) < 0 && !slices.Contains(wanted[max(len(wanted)-4, 0):], name) {
				wanted = append(wanted, name)
			}
		}
	}
	for i := range batch {
		if rec := &batch[i]; rec.Status == "" {
			if rec.ofPayment != nil {
				want(rec.payment)
			}
			if rec.ofModification != nil {
				want(rec.modification)
			}
		}
	}
	d := directory{}
	if len(wanted) == 0 {
		return d, nil
	}
	for op, err := range im.client.All(ctx, idem.Query{Names: wanted, Limit: 1000}) {
		if err != nil {
			return nil, err
		}
		d.put(op)
	}
	for _, name := range wanted {
		for _, op := range im.unsaved[name] {
			d.put(op)
		}
	}
	return d, nil
}

var statuses = map[idem.Effect]Status{
	idem.EffectSettled: Settled, idem.EffectAgreed: Agreed, idem.EffectRepeated: Repeated,
	idem.EffectConflicted: Conflicted, idem.EffectUnmatched: Unmatched,
}

func (im *importer) note(row *Row, o idem.Observation) {
	row.Status = statuses[o.Effect]
	var problems []string
	for _, op := range o.Operations {
		row.Operations = append(row.Operations, op.ID)
		if im.unsaved != nil {
			im.unsaved.put(op)
		}
		if row.Status == Conflicted && op.Review != "" {
			problem := fmt.Sprintf("%s needs review (%s)", op.ID, op.Review)
			if note := op.History[len(op.History)-1].Note; note != "" {
				problem += ": " + note
			}
			problems = append(problems, problem)
		}
	}
	row.Problem = strings.Join(problems, "; ")
}
