// Package sheet reads a CSV file as people save it from a spreadsheet, and writes
// cells that a spreadsheet leaves alone.
package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// MaxRow is the most bytes in a row. It keeps a quote that is never closed from
// drawing the whole file into memory.
const MaxRow = 1 << 20

// Error is a fault in the file, as opposed to one in fetching its bytes.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

func errorf(line int, format string, args ...any) *Error {
	return &Error{line, fmt.Sprintf(format, args...)}
}

// Row is one row that is not empty. It is valid until the next is read.
type Row struct {
	// Line is the line of the file on which the row begins, from 1.
	Line int
	// Problem says why the row cannot be trusted, or is empty. The rows after it can be.
	Problem string

	cells []string
	at    []int
}

// Cell returns the cell of the column with that index among those given to
// [NewReader], without the space around it. A column that is absent gives "".
func (r Row) Cell(column int) string { return strings.TrimSpace(r.Raw(column)) }

// Raw is [Row.Cell], with the space left on.
func (r Row) Raw(column int) string {
	if i := r.at[column]; i >= 0 && i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// Reader reads the rows beneath a header, in constant memory.
type Reader struct {
	header
	columns []Column
	source  *source
	csv     *csv.Reader
	line    int // of the latest row
	err     error
}

// NewReader finds the header: the first line that names every column that is not
// optional, between commas, semicolons or tabs. A fault in the file is an [*Error].
func NewReader(r io.Reader, columns ...Column) (*Reader, error) {
	head, err := io.ReadAll(io.LimitReader(r, maxHead))
	if err != nil {
		return nil, err
	}
	if err := checkText(head); err != nil {
		return nil, err
	}
	head = bytes.TrimPrefix(head, []byte(byteOrderMark))
	macintosh := !bytes.Contains(head, []byte("\n"))
	if macintosh {
		replaceCR(head)
	}
	h, err := findHeader(head, columns)
	if err != nil {
		return nil, err
	}
	src := &source{r: io.MultiReader(bytes.NewReader(head[h.end:]), r), macintosh: macintosh}
	rows := newCSV(bufio.NewReaderSize(src, 64<<10), h.separator)
	rows.ReuseRecord = true
	return &Reader{header: h, columns: columns, source: src, csv: rows, line: h.lines}, nil
}

func newCSV(r io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma, c.FieldsPerRecord = separator, -1
	// This admits a space before a quote, but would swallow an empty cell between tabs.
	c.TrimLeadingSpace = separator != '\t'
	return c
}

// Has reports whether the header names the column with that index.
func (r *Reader) Has(column int) bool { return r.at[column] >= 0 }

// Name returns the column's name for a message: as the header has it, if it does.
func (r *Reader) Name(column int) string {
	if !r.Has(column) {
		return r.columns[column].Name
	}
	return strings.TrimSpace(r.names[r.at[column]])
}

// HeaderLine returns the line on which the header begins.
func (r *Reader) HeaderLine() int { return r.begins }

// Offset returns how many bytes the rows so far took up.
func (r *Reader) Offset() int64 { return r.csv.InputOffset() }

// Read returns the next row, or io.EOF. Any error ends the file. An [*Error] means
// that it is no longer clear where rows begin.
func (r *Reader) Read() (Row, error) {
	for r.err == nil {
		r.source.limit = r.Offset() + MaxRow
		cells, err := r.csv.Read()
		if err != nil {
			return r.fail(err)
		}
		line, _ := r.csv.FieldPos(0)
		r.line = r.lines + line
		row := Row{Line: r.line, cells: cells, at: r.at}
		if !blank(cells) && !r.repeatsHeader(row) {
			row.Problem = r.problem(row)
			return row, nil
		}
	}
	return Row{}, r.err
}

func (r *Reader) fail(err error) (Row, error) {
	var parse *csv.ParseError
	switch {
	case r.source.refused:
		err = errorf(r.line+1, "a row here or just below has more than %d bytes; look for a quote that is not closed", MaxRow)
	case r.source.err != nil:
		err = r.source.err
	case errors.As(err, &parse) && parse.StartLine == parse.Line:
		r.line = r.lines + parse.Line
		return Row{Line: r.line, Problem: "a quote is out of place; inside a quoted cell, write it twice", at: r.at}, nil
	case parse != nil:
		err = errorf(r.lines+parse.StartLine, "a quote is opened and not properly closed, so the rows after it cannot be told apart")
	}
	r.err = err
	return Row{}, err
}

// repeatsHeader recognises where two files were joined.
func (r *Reader) repeatsHeader(row Row) bool {
	for i, c := range r.columns {
		if !c.Optional && !c.isNamed(row.Raw(i)) {
			return false
		}
	}
	return true
}

func (r *Reader) problem(row Row) string {
	// Spreadsheets add and drop empty cells at the end of a row, so only these two count.
	switch n, width := len(row.cells), len(r.names); {
	case n > width && !blank(row.cells[width:]):
		return fmt.Sprintf("the row has %d cells and the header %d; a cell with %q in it needs quotes", n, width, r.separator)
	case n > 1 && n < width && r.source.endsAbruptly(r.Offset()):
		return fmt.Sprintf("the file ends after %d of this row's %d cells; it may have been cut short", n, width)
	}
	for column, i := range r.at {
		if i >= 0 && i < len(row.cells) && !utf8.ValidString(row.cells[i]) {
			return fmt.Sprintf("%s is not UTF-8; save the file as CSV UTF-8", r.Name(column))
		}
	}
	return ""
}

func blank(cells []string) bool {
	for _, cell := range cells {
		if strings.TrimSpace(cell) != "" {
			return false
		}
	}
	return true
}

// source gives no byte beyond limit.
type source struct {
	r           io.Reader
	read, limit int64
	last        byte
	macintosh   bool // Lines end in CR alone.
	refused     bool
	ended       bool
	err         error // other than io.EOF
}

func (s *source) Read(p []byte) (int, error) {
	if s.refused = s.read >= s.limit; s.refused {
		return 0, io.ErrShortBuffer
	}
	n, err := s.r.Read(p[:min(int64(len(p)), s.limit-s.read)])
	if s.macintosh {
		replaceCR(p[:n])
	}
	if s.read += int64(n); n > 0 {
		s.last = p[n-1]
	}
	if s.ended = errors.Is(err, io.EOF); !s.ended {
		s.err = err
	}
	return n, err
}

func replaceCR(text []byte) {
	for i, b := range text {
		if b == '\r' {
			text[i] = '\n'
		}
	}
}

// endsAbruptly reports that the file ends at offset, with no line break.
func (s *source) endsAbruptly(offset int64) bool {
	return s.ended && offset == s.read && s.last != '\n'
}
