package sqlstore

import (
	"slices"
	"strings"
)

// mysqlRows are rows of one change, which one statement writes.
type mysqlRows []*row

func (rows mysqlRows) definition() *definition { return &changes[rows[0].change] }

// No statement has a second table, so the stored row needs no name.
func mysqlTemplate(c change, sql string) template {
	return changes[c].template(strings.ReplaceAll(sql, "stored.", ""))
}

// mysqlClauses has the where and the set of each change, so that no write parses them.
var mysqlClauses = func() (clauses [numChanges]struct{ where, set template }) {
	for c := range numChanges {
		set := changes[c].set
		if set == "" && c.follows() {
			set = "id = given.id" // MySQL has no DO NOTHING, and Vitess takes only this form.
		}
		clauses[c].where, clauses[c].set = mysqlTemplate(c, changes[c].where), mysqlTemplate(c, set)
	}
	return clauses
}()

// value writes the value that r has at position i.
func (w *sqlWriter) value(r *row, i int) {
	switch c := changes[r.change].given[i]; {
	case c.kind == blob:
		w.sql = appendHexLiteral(w.sql, r.blob)
	case c.isNull(r.values[i]):
		w.text("NULL")
	default:
		w.sql = appendLiteral(w.sql, c.kind, r.values[i])
	}
}

func (w *sqlWriter) id(r *row) { w.value(r, 0) }

func (w *sqlWriter) list(rows mysqlRows, separator string, write func(*row)) {
	for i, r := range rows {
		w.text(onlyIf(i > 0, separator))
		write(r)
	}
}

// condition selects the stored rows that the change applies to.
func (w *sqlWriter) condition(rows mysqlRows) {
	w.list(rows, " OR ", func(r *row) {
		w.text("(")
		w.fill(mysqlClauses[r.change].where, func(i int) { w.value(r, i) })
		w.text(")")
	})
}

// given writes an expression for the value at position i, in whichever row is being updated.
func (w *sqlWriter) given(rows mysqlRows, i int) {
	isBlob := rows.definition().given[i].kind == blob
	if !slices.ContainsFunc(rows[1:], func(r *row) bool { return isBlob || r.values[i] != rows[0].values[i] }) {
		w.value(rows[0], i)
		return
	}
	w.text("CASE id")
	for _, r := range rows {
		w.text(" WHEN ")
		w.id(r)
		w.text(" THEN ")
		w.value(r, i)
	}
	w.text(" END")
}

// statement returns the SQL that writes the rows.
func (m *mysql) statement(rows mysqlRows) string {
	name := m.tables.of(rows.definition().table)
	return writeSQL(func(w *sqlWriter) {
		if rows.definition().verb == insert {
			w.insert(name, rows)
		} else {
			w.updateOrDelete(name, rows)
		}
	})
}

// updateOrDelete does not test the condition of several rows again: the caller has locked them by it.
func (w *sqlWriter) updateOrDelete(table string, rows mysqlRows) {
	// Without the hint MySQL may scan a small table, and lock all of it.
	several := len(rows) > 1
	hint := onlyIf(several, forceIndex(byID))
	if rows.definition().verb == update {
		w.text("UPDATE ", table, hint, " SET ")
		w.fill(mysqlClauses[rows[0].change].set, func(i int) { w.given(rows, i) })
	} else {
		w.text("DELETE ", onlyIf(several, table), " FROM ", table, hint)
	}
	w.text(" WHERE ")
	if !several {
		w.condition(rows)
		return
	}
	w.text("id IN (")
	w.list(rows, ", ", w.id)
	w.text(")")
}

// insert does not use IGNORE, which would also hide errors other than a duplicate.
func (w *sqlWriter) insert(table string, rows mysqlRows) {
	c, given := rows[0].change, rows.definition().given
	w.text("INSERT INTO ", table, " (", names(given), ") VALUES ")
	w.list(rows, ", ", func(r *row) {
		w.text("(")
		for i := range given {
			w.text(onlyIf(i > 0, ", "))
			w.value(r, i)
		}
		w.text(")")
	})
	if c.follows() {
		w.text(" ON DUPLICATE KEY UPDATE ")
		w.fill(mysqlClauses[c].set, func(i int) { w.text("VALUES(", given[i].name, ")") })
	}
}
