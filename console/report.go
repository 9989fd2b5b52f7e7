package console

import (
	"errors"
	"io"
	"net/http"
	"strings"

	api "github.com/idem/idem/internal/consoleapi"
	"github.com/idem/idem/report"
)

func (v *visit) importReport(file io.Reader, dryRun bool) (api.Report, error) {
	result, err := report.ImportAdyen(v.r.Context(), v.Client, file, report.Options{
		DryRun: dryRun, OnRow: func(report.Row) { v.keepAlive() },
	})
	if !dryRun && result.Rows > 0 {
		v.audit("imported a report", "result", result.String(), "complete", err == nil)
	}
	if err == nil {
		return api.Report{Result: result}, nil
	}
	if errors.Is(err, report.ErrFile) {
		err = invalid("%s", sentence(strings.TrimPrefix(err.Error(), "report: ")))
	}
	p := v.explain(err)
	if !dryRun && result.Rows > 0 {
		p.message += " The rows before that were imported (" + result.String() + "). It is safe to import the whole file again."
	}
	return api.Report{}, p
}

func (v *visit) reportJSON() (api.Report, error) {
	file, dryRun, err := v.apiUpload(maxReport)
	if err != nil {
		return api.Report{}, err
	}
	return v.importReport(file, dryRun)
}

func (v *visit) reportFrame() frame { return v.frame("Import a report", "report") }

func (v *visit) reportPage() error {
	return v.render(http.StatusOK, "report", uploadPage[api.Report]{frame: v.reportFrame()})
}

func (v *visit) reportForm() error { return uploadForm(v, v.reportFrame(), v.importReport) }
