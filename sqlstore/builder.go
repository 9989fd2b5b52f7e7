package sqlstore

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/idem/idem"
)

// syntax is how a dialect spells the parts of a query. Every caller's value is a
// parameter, and one may be used several times.
type syntax interface {
	param(n int, kind sqlType) string
	// set encodes texts as one parameter, and members is the test for being among them.
	set(texts []string) string
	members(n int) string
	// through is x's table, read by x if the dialect can be told so.
	through(x index) string
	// lookup is a FROM clause, named hit, for the rows of x whose first column is in a set.
	lookup(x index, set int) string
	// referenced is a FROM clause for the operations that the table of references has
	// under the names in a set. It has their columns, and the name.
	referenced(set int) string
	// limitTo is the clause that ends a page after as many rows as a parameter says.
	limitTo(param string) string
	// sum adds up a column of amounts exactly. It is "" if the database cannot.
	sum(column string) string
	// comparePair compares a column and then the ID with two values, by < or >.
	comparePair(column, comparison, at, id string) string
	// selectTime is what to select so that a timeScanner can read the column.
	selectTime(column string) string
	// complete gives a query its final form.
	complete(query statement) statement
}

// standardSyntax is what PostgreSQL and SQLite spell alike.
type standardSyntax struct{}

func (standardSyntax) comparePair(column, comparison, at, id string) string {
	return fmt.Sprintf("(%s, id) %s (%s, %s)", column, comparison, at, id)
}

func (standardSyntax) selectTime(column string) string { return column }

// statement is SQL with its parameters.
type statement struct {
	sql  string
	args []any
}

// builder collects the parameters of one statement.
type builder struct {
	syntax
	args []any
	// noUnion has a search read each index in a statement of its own.
	noUnion bool
}

// shardedSyntax is a syntax whose tables may be sharded. The parts of a UNION then run
// at once, and share no snapshot.
type shardedSyntax interface{ isSharded() bool }

func (s *Store) newBuilder() *builder {
	sharded, ok := s.dialect.(shardedSyntax)
	return &builder{syntax: s.dialect, noUnion: ok && sharded.isSharded()}
}

func (b *builder) finish(sql string) statement { return b.complete(statement{sql, b.args}) }

func (b *builder) add(value any, kind sqlType) string {
	b.args = append(b.args, value)
	return b.param(len(b.args), kind)
}

// text is NULL, and so equals nothing, if no row can hold s.
func (b *builder) text(s string) string {
	if !storable(s) {
		return b.add(nil, text)
	}
	return b.add(s, text)
}

func (b *builder) time(t time.Time) string { return b.add(formatTime(t), timestamp) }

// addSet adds values as one parameter, and returns its number.
func addSet[T ~string](b *builder, values []T) int {
	texts := make([]string, 0, len(values))
	for _, v := range values {
		if storable(string(v)) {
			texts = append(texts, string(v))
		}
	}
	slices.Sort(texts)
	b.args = append(b.args, b.set(slices.Compact(texts)))
	return len(b.args)
}

// limit takes 0 for no limit.
func (b *builder) limit(n int) string {
	if n <= 0 {
		n = math.MaxInt
	}
	return b.limitTo(b.add(int64(n), integer))
}

// beyond selects what comes after a cursor, in the order of a column and then the ID.
func (b *builder) beyond(column string, c idem.Cursor, descending bool) string {
	if whole := roundUp(c.At); !whole.Equal(c.At) {
		c = idem.Cursor{At: whole}
	}
	comparison := ">"
	if descending {
		comparison = "<"
	}
	return b.comparePair(column, comparison, b.time(c.At), b.text(c.ID))
}

// selectAll starts a query for every column of a table, in their order.
func (b *builder) selectAll(x *table) string {
	return "SELECT " + join(x.columns, func(c column) string {
		if c.kind == timestamp {
			return b.selectTime(c.name)
		}
		return c.name
	}) + " FROM "
}

// where joins the conditions that are not empty.
func where(conditions ...string) string {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(c string) bool { return c == "" })
	if len(conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}
