package console

import (
	"encoding/csv"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/idem/idem"
	api "github.com/idem/idem/internal/consoleapi"
	"github.com/idem/idem/internal/sheet"
)

// The columns of a decision are left empty. What the record holds has other names,
// so that it is never read back as something that the operator said.
var exportHeader = []string{
	"id", "revision", "decision", "reason", "provider_ref", "state", "review", "action", "target", "amount", "currency",
	"provider", "recorded_ref", "key", "mark", "subject", "code", "approved_by", "created", "window_closes", "quiet_at",
}

func exportRow(op *idem.Operation) []string {
	text, id := sheet.Escape, sheet.EscapeID
	at := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format(time.RFC3339)
	}
	return []string{
		id(op.ID), strconv.FormatInt(op.Revision, 10), "", "", "", string(op.State), string(op.Review), text(op.Action), id(op.Target),
		op.Amount.String(), text(op.Currency), text(op.Provider), id(op.ProviderRef), id(op.Key), id(op.Mark), id(op.Subject),
		text(op.Code), text(op.Actor), at(op.Created), at(op.WindowCloses), at(op.QuietAt),
	}
}

// export streams the selection, oldest first.
func (v *visit) export() error {
	f, err := v.filter()
	if err != nil {
		return err
	}
	if v.query.Has("after") || v.query.Has("limit") {
		return invalid("An export is not paged: leave out after and limit.")
	}
	var out *csv.Writer
	// Until a row is there to write, a failure can still have its own status.
	begin := func() {
		if out != nil {
			return
		}
		v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		v.w.Header().Set("Content-Disposition", `attachment; filename="idem-`+v.Client.Now().Format("20060102-150405")+`.csv"`)
		if !v.json {
			_, _ = io.WriteString(v.w, "\ufeff") // Without it, Excel does not read UTF-8.
		}
		out = csv.NewWriter(v.w)
		_ = out.Write(exportHeader) // A writer keeps its error for the next row.
	}
	for op, err := range v.Client.All(v.r.Context(), f.Query) {
		if err != nil && out == nil {
			return err
		} else if err != nil {
			v.logCause(err)
			v.abort(out)
			return nil
		}
		if v.keepAlive(); f.selects(op) {
			if begin(); out.Write(exportRow(op)) != nil {
				v.abort(out)
				return nil
			}
		}
	}
	begin()
	out.Flush()
	return nil
}

// abort breaks the connection, so that the download fails. The line is for where
// a middleware or a proxy hides that.
func (v *visit) abort(out *csv.Writer) {
	_ = out.Write([]string{api.ExportFailed})
	out.Flush()
	if v.r.Context().Value(http.ServerContextKey) != nil {
		_ = http.NewResponseController(v.w).Flush()
		panic(http.ErrAbortHandler)
	}
}
