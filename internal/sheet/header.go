package sheet

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The header must lie within this many lines and bytes of the file's start.
const (
	maxHeadLines = 100
	maxHead      = 64 << 10
)

const byteOrderMark = "\xef\xbb\xbf"

// Column is a column to be read. Only the letters and digits of a name count, in
// either case: "Psp Reference" is also "PSP_REFERENCE".
type Column struct {
	Name string
	// Aliases are tried in order, if no column has Name.
	Aliases  []string
	Optional bool
}

func (c Column) isNamed(cell string) bool {
	return sameName(cell, c.Name) || slices.ContainsFunc(c.Aliases, func(alias string) bool { return sameName(cell, alias) })
}

// find returns the column's index among cells, or -1, and whether it is there twice.
func (c Column) find(cells []string) (at int, twice bool) {
	for _, name := range append([]string{c.Name}, c.Aliases...) {
		named := func(cell string) bool { return sameName(cell, name) }
		if at = slices.IndexFunc(cells, named); at >= 0 {
			return at, slices.ContainsFunc(cells[at+1:], named)
		}
	}
	return -1, false
}

func sameName(a, b string) bool {
	for {
		var x, y rune
		x, a = nextLetter(a)
		if y, b = nextLetter(b); x != y || x == 0 {
			return x == y
		}
	}
}

// nextLetter returns the first letter or digit of s in lower case, or 0, and the rest.
func nextLetter(s string) (letter rune, rest string) {
	for i, r := range s {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r), s[i+utf8.RuneLen(r):]
		}
	}
	return 0, ""
}

type header struct {
	separator rune
	at        []int // of each column among the cells, or -1
	names     []string
	begins    int // the line
	// lines and end are the lines and bytes up to the first row.
	lines, end int

	found            int
	missing, doubled []string
}

// checkText names the formats that people pick in place of CSV UTF-8.
func checkText(head []byte) error {
	starts := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	switch {
	case starts("PK\x03\x04"), starts("\xd0\xcf\x11\xe0"), starts("\x1f\x8b"):
		return errorf(1, "the file is a workbook or an archive; save or unpack it as CSV UTF-8")
	case starts("\xff\xfe"), starts("\xfe\xff"), bytes.IndexByte(head[:min(len(head), 4)], 0) >= 0:
		return errorf(1, "the file is UTF-16, or not text at all; save it as CSV UTF-8")
	case len(bytes.TrimSpace(bytes.TrimPrefix(head, []byte(byteOrderMark)))) == 0:
		return errorf(1, "the file is empty")
	}
	return nil
}

// findHeader tries each line afresh, so that a stray quote in a title does no harm.
func findHeader(head []byte, columns []Column) (header, error) {
	separators := []rune{',', ';', '\t'}
	if rest, ok := bytes.CutPrefix(bytes.TrimPrefix(head, []byte(`"`)), []byte("sep=")); ok && len(rest) > 0 {
		separators = append(separators, rune(rest[0]))
	}
	best := readHeader(nil, ',', columns)
	best.begins = 1
	line, offset := 1, 0
	for text := range bytes.Lines(head) {
		for _, separator := range separators {
			h := readHeader(head[offset:], separator, columns)
			h.begins, h.lines, h.end = line, h.lines+line-1, h.end+offset
			if len(h.missing) == 0 {
				return h, h.check()
			}
			if h.found > best.found {
				best = h
			}
		}
		if line, offset = line+1, offset+len(text); line > maxHeadLines {
			break
		}
	}
	return best, best.check()
}

func readHeader(text []byte, separator rune, columns []Column) header {
	c := newCSV(bytes.NewReader(text), separator)
	cells, err := c.Read()
	if err != nil || text[0] == '\n' || text[0] == '\r' { // An empty line is not the header that follows it.
		cells = nil
	}
	h := header{separator: separator, names: cells, end: int(c.InputOffset())}
	h.lines = bytes.Count(text[:h.end], []byte("\n"))
	for _, column := range columns {
		at, twice := column.find(cells)
		h.at = append(h.at, at)
		switch {
		case twice:
			h.doubled = append(h.doubled, fmt.Sprintf("%q", strings.TrimSpace(cells[at])))
		case at >= 0:
			h.found++
		case !column.Optional:
			h.missing = append(h.missing, `"`+strings.Join(append([]string{column.Name}, column.Aliases...), `" or "`)+`"`)
		}
	}
	return h
}

func (h *header) check() error {
	switch {
	case len(h.missing) > 0 && h.found == 0:
		return errorf(1, "none of the first %d lines is a header with the columns %s", maxHeadLines, strings.Join(h.missing, ", "))
	case len(h.missing) > 0:
		return errorf(h.begins, "the header has no column %s", strings.Join(h.missing, ", and no "))
	case len(h.doubled) > 0:
		return errorf(h.begins, "the header has %s more than once; remove the one that is not meant", strings.Join(h.doubled, " and "))
	case h.end >= maxHead-len(byteOrderMark):
		return errorf(h.begins, "the header does not end within the first %d bytes", maxHead)
	}
	return nil
}
