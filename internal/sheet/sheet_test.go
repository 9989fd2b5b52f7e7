package sheet_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem/internal/sheet"
)

var columns = []sheet.Column{{Name: "Order ID"}, {Name: "State", Aliases: []string{"Status"}}, {Name: "Note", Optional: true}}

// read gives each row as "line id|state|note", or as "line problem".
func read(r io.Reader) (rows []string, err error) {
	reader, err := sheet.NewReader(r, columns...)
	for err == nil {
		var row sheet.Row
		switch row, err = reader.Read(); {
		case errors.Is(err, io.EOF):
			return rows, nil
		case row.Problem != "":
			rows = append(rows, fmt.Sprintf("%d %s", row.Line, row.Problem))
		case err == nil:
			rows = append(rows, fmt.Sprintf("%d %s|%s|%s", row.Line, row.Cell(0), row.Cell(1), row.Cell(2)))
		}
	}
	return rows, err
}

func TestFileIsReadAsPeopleSaveIt(t *testing.T) {
	for name, c := range map[string]struct {
		file string
		want []string
	}{
		"clean":             {"Order ID,State,Note\na,done,x\n", []string{"2 a|done|x"}},
		"BOM and CRLF":      {"\ufeff\"Order ID\",State\r\na,done\r\n", []string{"2 a|done|"}},
		"CR alone":          {"Title\rOrder ID,State\r" + strings.Repeat(",\r", 40_000) + "a,done\r", []string{"40003 a|done|"}},
		"semicolons":        {"Order ID;State;Note\na;done;1,5\n", []string{"2 a|done|1,5"}},
		"tabs":              {"Order ID\tNote\tState\na\t\tdone\n", []string{"2 a|done|"}},
		"sep line":          {"\ufeffsep=|\nOrder ID|State\na|done\n", []string{"3 a|done|"}},
		"stale sep line":    {"sep=;\nOrder ID,State\na,done\n", []string{"3 a|done|"}},
		"other spelling":    {" ORDER_ID , status\n a\u00a0, \"done\"\n", []string{"2 a|done|"}},
		"name before alias": {"Status,Order ID,State\nx,a,done\n", []string{"2 a|done|"}},
		"extra columns":     {"X,State,\"wrapped\nname\",X,Order ID\n1,done,\xff,3,a\n", []string{"3 a|done|"}},
		"title":             {"\"Orders, 12\" disks\nState\n\n,,\nOrder ID,State\na,done\n", []string{"6 a|done|"}},
		"empty rows":        {"Order ID,State\n\n,\n , \na,done\n,\n", []string{"5 a|done|"}},
		"ragged ends":       {"Order ID,State,Note\na,done\nb,done,,,\nc,done,", []string{"2 a|done|", "3 b|done|", "4 c|done|"}},
		"joined files":      {"Order ID,State\na,done\n\ufeffOrder ID,State\nb,done\n", []string{"2 a|done|", "4 b|done|"}},
		"a cell of lines":   {"Order ID,State,Note\na,done,\"x\ny\"\nb,done,\n", []string{"2 a|done|x\ny", "4 b|done|"}},
		"header alone":      {"Order ID,State", nil},
	} {
		t.Run(name, func(t *testing.T) {
			rows, err := read(iotest.OneByteReader(strings.NewReader(c.file)))
			require.NoError(t, err)
			assert.Equal(t, c.want, rows)
		})
	}
}

func TestDamagedRowSparesTheOthers(t *testing.T) {
	rows, err := read(strings.NewReader("Order ID,State,Note\na,done,1,5\nb,12\" disk,\nc,done,caf\xe9\nd,done,\ne,do"))
	require.NoError(t, err)
	assert.Equal(t, []string{
		"2 the row has 4 cells and the header 3; a cell with ',' in it needs quotes",
		"3 a quote is out of place; inside a quoted cell, write it twice",
		"4 Note is not UTF-8; save the file as CSV UTF-8",
		"5 d|done|",
		"6 the file ends after 2 of this row's 3 cells; it may have been cut short",
	}, rows)
}

func TestDamagedFileGetsALineAndACause(t *testing.T) {
	for file, want := range map[string]string{
		"\ufeff\n":                           "line 1: the file is empty",
		"\xff\xfeO\x00r\x00":                 "line 1: the file is UTF-16",
		"O\x00r\x00d\x00":                    "line 1: the file is UTF-16",
		"PK\x03\x04":                         "line 1: the file is a workbook or an archive",
		"a,done\n":                           `line 1: none of the first 100 lines is a header with the columns "Order ID", "State" or "Status"`,
		"Title\nOrder ID;Note\na;x\n":        `line 2: the header has no column "State" or "Status"`,
		"Order ID,State,Note,NOTE\n":         `line 1: the header has "Note" more than once`,
		"Order ID,State\na,\"done\nb,done\n": "line 2: a quote is opened and not properly closed",
		"Order ID,State," + wide(64<<10):     "line 1: the header does not end within",
		"Order ID,State\na,\n" + wide(1<<20): "line 3: a row here or just below has more than 1048576 bytes",
	} {
		_, err := read(strings.NewReader(file))
		var fault *sheet.Error
		assert.ErrorAs(t, err, &fault, want)
		assert.ErrorContains(t, err, want)
	}
}

func wide(n int) string { return strings.Repeat("x", n) + "\n" }

func TestUnclosedQuoteDoesNotDrawInTheFile(t *testing.T) {
	file := strings.NewReader("Order ID,State\n\"" + strings.Repeat("a,done\n", sheet.MaxRow))
	_, err := read(file)
	require.ErrorContains(t, err, "line 2: a row here or just below")
	assert.Less(t, file.Size()-int64(file.Len()), int64(sheet.MaxRow+100))
}

func TestRowAtTheLimitIsRead(t *testing.T) {
	rows, err := read(strings.NewReader("Order ID,State\n" + strings.Repeat("a,"+wide(sheet.MaxRow-3), 3)))
	require.NoError(t, err)
	assert.Len(t, rows, 3)
}

func TestEscapedCellIsNoFormula(t *testing.T) {
	for _, text := range []string{"=1+1", "+1", "-1", "@SUM(A1)", "\t1", "\r1", " =1", "'quoted"} {
		assert.Equal(t, "'"+text, sheet.Escape(text))
	}
	for _, text := range []string{"\t=1", "\r=1", "a;=1+1;", "a; +1;@b", "a\t-1", "a\n=1", `a;"=1"`, "a;'=1", "a;;=1", "a;'b"} {
		escaped := sheet.Escape(text)
		assert.NotRegexp(t, `(^|[;\t\r\n])[ "]*[=+@-]`, escaped, "wherever a spreadsheet splits it")
		assert.Equal(t, text, sheet.Unescape(escaped))
	}
	assert.Equal(t, "a; b-1", sheet.Escape("a; b-1"))
	assert.Equal(t, "007", sheet.Escape("007"))
	assert.Equal(t, "'007", sheet.EscapeID("007"))
	assert.Equal(t, "OP-18", sheet.EscapeID("OP-18"))
	assert.Equal(t, "007", sheet.Unescape(`="007"`))
	assert.Equal(t, "'tis done", sheet.Unescape("'tis done"))
}

func TestNumberThatWasAReference(t *testing.T) {
	for cell, want := range map[string]bool{
		"8.51E+15": true, "8,51513E+15": true, "9E+15": true, "8.51e15": true,
		"8515131751004933": false, "8E15131751004933": false, "8.51E+": false, "ORDER+15": false, "": false,
	} {
		assert.Equal(t, want, sheet.Scientific(cell), cell)
	}
	for cell, want := range map[string]bool{
		"8515131751004930": true, "851513175100493000": true,
		"8515131751004933": false, "851513175100493010": false, "851513175100490": false, "PSP0000000000010": false,
	} {
		assert.Equal(t, want, sheet.MaybeRounded(cell), cell)
	}
	assert.True(t, sheet.RoundedFrom("8515131751004930", "8515131751004933"))
	assert.False(t, sheet.RoundedFrom("8515131751004930", "8515131751004930"))
	assert.False(t, sheet.RoundedFrom("8515131751004930", "8515131751004943"))
}

// Any text that is escaped and written comes back as it was, and begins no formula.
func FuzzRoundTrip(f *testing.F) {
	f.Add("=cmd()", "'007", uint8(0))
	f.Add(" a;b", "say \"hi\"\nand go", uint8(1))
	f.Add("007", `="1"`, uint8(2))
	f.Fuzz(func(t *testing.T, id, note string, separator uint8) {
		for _, text := range []string{id, note} {
			if !utf8.ValidString(text) || strings.Contains(text, "\r\n") || len(text) > sheet.MaxRow/8 {
				return // encoding/csv reads CRLF in a cell as LF.
			}
		}
		cells := []string{sheet.EscapeID(id), "done", sheet.Escape(note)}
		for _, cell := range cells {
			require.NotRegexp(t, `^[=+\-@\t\r]`, cell)
		}
		var file strings.Builder
		w := csv.NewWriter(&file)
		w.Comma = rune(",;\t"[separator%3])
		require.NoError(t, w.WriteAll([][]string{{"Order ID", "State", "Note"}, cells}))

		r, err := sheet.NewReader(strings.NewReader(file.String()), columns...)
		require.NoError(t, err)
		row, err := r.Read()
		require.NoError(t, err)
		require.Equal(t, []string{"", id, note}, []string{row.Problem, sheet.Unescape(row.Raw(0)), sheet.Unescape(row.Raw(2))})
	})
}

// Any bytes give rows or an Error, and the same however they arrive.
func FuzzRead(f *testing.F) {
	f.Add("Title\nOrder ID;State\na;\"x\ny\"\n\nb;c;d\ne")
	f.Add("sep=\"\nOrder ID,State\n\"a")
	f.Fuzz(func(t *testing.T, file string) {
		rows, err := read(strings.NewReader(file))
		if fault := (*sheet.Error)(nil); err != nil {
			require.ErrorAs(t, err, &fault)
			require.LessOrEqual(t, fault.Line, strings.Count(file, "\n")+1)
		}
		again, errAgain := read(iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(file))))
		require.Equal(t, rows, again)
		require.Equal(t, err, errAgain)
	})
}
