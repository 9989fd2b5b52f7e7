package sqlstore

import (
	"regexp"
	"slices"
	"sync"
)

var givenValue = regexp.MustCompile(`\bgiven\.\w+`)

// template is SQL that is cut at its given values.
type template struct {
	texts []string // before, between and after the values
	given []int    // the position of each in the definition
}

func (d *definition) template(sql string) template {
	t := template{texts: givenValue.Split(sql, -1)}
	for _, match := range givenValue.FindAllString(sql, -1) {
		t.given = append(t.given, slices.IndexFunc(d.given, func(c column) bool { return match == "given."+c.name }))
	}
	return t
}

// substitute puts what value returns in the place of each given value in sql.
// value gets the column and its position.
func (d *definition) substitute(sql string, value func(c column, i int) string) string {
	return writeSQL(func(w *sqlWriter) {
		w.fill(d.template(sql), func(i int) { w.text(value(d.given[i], i)) })
	})
}

// sqlWriter writes a statement into one buffer. Joined strings would copy each record
// several times, which costs MySQL a seventh of its rate under load.
type sqlWriter struct{ sql []byte }

var sqlWriters = sync.Pool{New: func() any { return new(sqlWriter) }}

// writeSQL returns all that write has written.
func writeSQL(write func(*sqlWriter)) string {
	w := sqlWriters.Get().(*sqlWriter)
	defer sqlWriters.Put(w)
	w.sql = w.sql[:0]
	write(w)
	return string(w.sql)
}

func (w *sqlWriter) text(parts ...string) {
	for _, part := range parts {
		w.sql = append(w.sql, part...)
	}
}

// fill writes t. value gets the position of each given value in it.
func (w *sqlWriter) fill(t template, value func(i int)) {
	for n, i := range t.given {
		w.text(t.texts[n])
		value(i)
	}
	w.text(t.texts[len(t.given)])
}
