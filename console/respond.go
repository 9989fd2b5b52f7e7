package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/idem/idem"
	api "github.com/idem/idem/internal/consoleapi"
)

var (
	//go:embed templates/*.html
	templateFiles embed.FS
	//go:embed templates/style.css
	styleFile string

	// A browser turns CRLF into LF before it checks the hash.
	style     = strings.ReplaceAll(styleFile, "\r", "")
	styleHash = sha256.Sum256([]byte(style))

	contentSecurityPolicy = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(style) },
		"money": api.Money, "number": api.Number, "relative": api.Relative, "clock": api.Clock,
		"link": linkTo, "join": strings.Join, "reviewTitle": reviewTitle, "sentence": sentence,
	}).ParseFS(templateFiles, "templates/*.html"))
})

// linkTo returns the address of an operation's page. Like every address of the
// console it is only a query, which a browser adds to the path that it is at.
func linkTo(id string) string { return "?id=" + url.QueryEscape(id) }

// frame is what every page has around its content.
type frame struct {
	Title, Tab, Search string
	User               User
}

func (v *visit) frame(title, tab string) frame { return frame{title, tab, v.query.Get("q"), v.user} }

// render writes nothing unless the whole page could be made.
func (v *visit) render(status int, name string, page any) error {
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, name+".html", page); err != nil {
		return err
	}
	v.send(status, "text/html; charset=utf-8", html.Bytes())
	return nil
}

func (v *visit) encode(status int, value any) error {
	body, err := json.Marshal(value)
	if err == nil {
		v.send(status, "application/json", append(body, '\n'))
	}
	return err
}

func (v *visit) send(status int, contentType string, body []byte) {
	v.keepAlive()
	v.w.Header().Set("Content-Type", contentType)
	v.w.WriteHeader(status)
	_, _ = v.w.Write(body) // It fails only if nobody is there to be told.
}

// answer makes a route of the JSON API.
func answer[T any](handle func(*visit) (T, error)) func(*visit) error {
	return func(v *visit) error {
		value, err := handle(v)
		if err != nil {
			return err
		}
		return v.encode(http.StatusOK, value)
	}
}

// problem is an error that the user may see.
type problem struct {
	status        int
	code, message string
}

func (p *problem) Error() string { return p.message }

func invalid(format string, args ...any) *problem {
	return &problem{http.StatusBadRequest, "invalid", fmt.Sprintf(format, args...)}
}

func tooLarge(format string, args ...any) *problem {
	return &problem{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf(format, args...)}
}

// explain keeps the text of a store's error for the log: it may hold an address
// or a password.
func (v *visit) explain(err error) *problem {
	var known *problem
	var limit *http.MaxBytesError
	text := sentence(strings.TrimPrefix(err.Error(), "idem: "))
	switch {
	case errors.As(err, &known):
		return known
	case errors.As(err, &limit):
		return tooLarge("The request is larger than its limit of %s bytes.", api.Number(int(limit.Limit)))
	case errors.Is(err, idem.ErrNotFound):
		return &problem{http.StatusNotFound, "not_found", text}
	case errors.Is(err, idem.ErrInvalid):
		return invalid("%s", text)
	case errors.Is(err, idem.ErrConflict):
		return &problem{http.StatusConflict, "stale", text}
	case errors.Is(err, idem.ErrUnresolved):
		return &problem{http.StatusConflict, "too_early", text}
	}
	v.logCause(err)
	return &problem{http.StatusServiceUnavailable, "unavailable",
		"The records could not be read or saved. A change may or may not have been made: look again before you repeat it. The service's log has the cause."}
}

func (v *visit) logCause(err error) {
	if v.r.Context().Err() == nil {
		v.Logger.ErrorContext(v.r.Context(), "idem console: a request failed", "id", v.query.Get("id"), "error", err)
	}
}

// sentence gives an error's text a full stop, and a capital unless it begins with
// what may be an ID.
func sentence(text string) string {
	for _, word := range [...]string{"the ", "an ", "no ", "it ", "this ", "line "} {
		if strings.HasPrefix(text, word) {
			text = strings.ToUpper(text[:1]) + text[1:]
		}
	}
	return strings.TrimSuffix(text, ".") + "."
}

func (v *visit) fail(err error) {
	p := v.explain(err)
	if v.json {
		err = v.encode(p.status, api.Error{Code: p.code, Message: p.message})
	} else {
		err = v.render(p.status, "error", struct {
			frame
			Message string
		}{v.frame(http.StatusText(p.status), ""), p.message})
	}
	if err != nil {
		http.Error(v.w, p.message, p.status)
	}
}
