package report

import (
	"context"
	"errors"
	"io"

	"github.com/idem/idem"
)

// ImportAdyen applies a payment accounting report or a settlement details report.
// Beside an error, the result covers the rows that were dealt with before it.
func ImportAdyen(_ context.Context, _ *idem.Client, _ io.Reader, opts Options) (Result, error) {
	result := Result{DryRun: opts.DryRun}
	return result, errors.ErrUnsupported
}
