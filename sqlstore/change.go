package sqlstore

import "fmt"

// change is one way to write a row. The dialects make their statements from it.
type change int

const (
	createOperation change = iota
	updateOperation
	updateNotice
	deleteNotice
	createCheckpoint
	updateCheckpoint
	// These two only follow the write of an operation that was not refused.
	putNotice
	addReference

	numChanges
)

func (c change) follows() bool { return c >= putNotice }

type verb int

const (
	insert verb = iota
	update
	remove
)

// definition says what a change does. In its SQL, stored.x is a column of the row in
// the table, and given.x is one of the values that the write brings.
type definition struct {
	verb  verb
	table *table
	// given lists the values. Only the last can be a blob.
	given []column
	// where selects the row of an update or a delete.
	where string
	// set is what an update assigns. An insert assigns it to the row that has its
	// key already, and without it leaves that row alone.
	set string
}

var changes = [numChanges]definition{
	createOperation: {verb: insert, table: operations, given: operations.columns},
	updateOperation: replace(operations, append(columnsOf(changingFields), recordColumn), 1, "stored.id = given.id"),
	updateNotice: {
		verb: update, table: outbox,
		given: []column{
			idColumn, {"old_due_at", timestamp, true}, {"old_tries", integer, true},
			{"due_at", timestamp, true}, {"leased", boolean, true}, {"tries", integer, true},
		},
		where: "stored.id = given.id AND stored.due_at = given.old_due_at AND stored.tries = given.old_tries",
		set:   "due_at = given.due_at, leased = given.leased, tries = given.tries",
	},
	deleteNotice: {
		verb: remove, table: outbox, given: []column{idColumn, revisionColumn},
		where: "stored.id = given.id AND stored.revision <= given.revision",
	},
	createCheckpoint: {verb: insert, table: checkpoints, given: checkpoints.columns},
	updateCheckpoint: replace(checkpoints, checkpoints.columns, 2, "stored.kind = given.kind AND stored.name = given.name"),
	putNotice: {
		verb: insert, table: outbox, given: outbox.columns,
		set: "revision = given.revision, " +
			"due_at = CASE WHEN stored.leased THEN stored.due_at ELSE given.due_at END, " +
			"tries = CASE WHEN stored.leased THEN stored.tries ELSE given.tries END",
	},
	addReference: {verb: insert, table: references, given: references.columns},
}

// replace defines the update of a row that has the revision before the given one.
// The first columns are its key.
func replace(t *table, given []column, keyColumns int, sameKey string) definition {
	return definition{
		verb: update, table: t, given: given,
		where: sameKey + " AND stored.revision = given.revision - 1",
		set:   assignGiven(given[keyColumns:]),
	}
}

func assignGiven(columns []column) string {
	return join(columns, func(c column) string { return c.name + " = given." + c.name })
}

// values lists all that is given.
func (d *definition) values() string {
	return join(d.given, func(c column) string { return "given." + c.name })
}

// onConflict ends an insert, in PostgreSQL and in SQLite.
func (d *definition) onConflict() string {
	if d.set == "" {
		return "ON CONFLICT DO NOTHING"
	}
	set := d.substitute(d.set, func(c column, _ int) string { return "excluded." + c.name })
	return fmt.Sprintf("ON CONFLICT (%s) DO UPDATE SET %s", d.table.key, set)
}
