package console

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"
)

const (
	// maxUpload bounds a file of decisions, and a report that comes through a page.
	maxUpload = 16 << 20
	// maxReport bounds a report that is streamed through the API.
	maxReport = 4 << 30
	// stall is how long a transfer may stand still.
	stall = time.Minute
)

// keepAlive moves the server's deadlines on, which are sized for short requests,
// for as long as a long one makes progress. It adds none that the server lacks.
func (v *visit) keepAlive() {
	server, _ := v.r.Context().Value(http.ServerContextKey).(*http.Server)
	if server == nil || time.Since(v.extended) < time.Second {
		return
	}
	v.extended = time.Now()
	control := http.NewResponseController(v.w)
	// Behind a middleware that hides the connection, the server's deadlines stand.
	if server.ReadTimeout > 0 {
		_ = control.SetReadDeadline(v.extended.Add(max(stall, server.ReadTimeout)))
	}
	if server.WriteTimeout > 0 {
		_ = control.SetWriteDeadline(v.extended.Add(max(stall, server.WriteTimeout)))
	}
}

// upload is a request's body. Its errors are the user's to see, unlike the store's.
type upload struct {
	io.Reader
	v *visit
}

func (u upload) Read(p []byte) (int, error) {
	u.v.keepAlive()
	n, err := u.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unreadable(err)
	}
	return n, err
}

// body refuses a length that is declared too large before it reads anything.
func (v *visit) body(limit int64) (io.Reader, error) {
	if v.r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	return upload{http.MaxBytesReader(v.w, v.r.Body, limit), v}, nil
}

// apiUpload returns the file that is the body of a call, and whether it is a dry run.
func (v *visit) apiUpload(limit int64) (file io.Reader, dryRun bool, err error) {
	if err := v.allowOnly("dry_run"); err != nil {
		return nil, false, err
	}
	if v.query.Has("dry_run") {
		if dryRun, err = strconv.ParseBool(v.query.Get("dry_run")); err != nil {
			return nil, false, invalid("dry_run must be true or false.")
		}
	}
	file, err = v.body(limit)
	return file, dryRun, err
}

// formUpload returns the file that a page's form holds. One that the user has
// just chosen is always for a dry run. The page that shows the result carries it
// in the field "checked", so what is applied is what was checked, on any pod.
func (v *visit) formUpload() (file []byte, dryRun bool, err error) {
	errTooLarge := tooLarge("The file is larger than %d MiB, the most that a page takes.", maxUpload>>20)
	body, err := v.body(maxUpload * 3 / 2) // room for base64
	if err != nil {
		return nil, false, errTooLarge
	}
	v.r.Body = io.NopCloser(body)
	parts, err := v.r.MultipartReader()
	if err != nil {
		return nil, false, unreadable(err)
	}
	part, err := parts.NextPart()
	if err != nil || (part.FormName() != "file" && part.FormName() != "checked") {
		return nil, false, invalid("Choose a file.")
	}
	var content io.Reader = part
	if dryRun = part.FormName() == "file"; !dryRun {
		if content, err = gzip.NewReader(base64.NewDecoder(base64.RawURLEncoding, part)); err != nil {
			return nil, false, unreadable(err)
		}
	}
	if file, err = io.ReadAll(io.LimitReader(content, maxUpload+1)); err != nil {
		return nil, false, unreadable(err)
	} else if len(file) > maxUpload {
		return nil, false, errTooLarge
	}
	return file, dryRun, nil
}

// pack makes the field "checked". Writes to memory do not fail.
func pack(file []byte) string {
	var packed bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = zip.Write(file)
	_ = zip.Close()
	return base64.RawURLEncoding.EncodeToString(packed.Bytes())
}

// uploadPage is the page for a file, with the result of one if there is any.
type uploadPage[T any] struct {
	frame
	Problem string
	Result  *T
	Checked string
}

func (uploadPage[T]) MaxMiB() int { return maxUpload >> 20 }

// uploadForm runs apply on the file that the named page has sent.
func uploadForm[T any](v *visit, frame frame, apply func(file io.Reader, dryRun bool) (T, error)) error {
	page := uploadPage[T]{frame: frame}
	file, dryRun, err := v.formUpload()
	var result T
	if err == nil {
		result, err = apply(bytes.NewReader(file), dryRun)
	}
	if err != nil {
		p := v.explain(err)
		page.Problem = p.message
		return v.render(p.status, frame.Tab, page)
	}
	if page.Result = &result; dryRun {
		page.Checked = pack(file)
	}
	return v.render(http.StatusOK, frame.Tab, page)
}
