package sqlstore

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// mysqlSyntax writes values into the statement. With parameters the driver would
// prepare each statement first, which takes a second round trip. Text is written in
// hexadecimal: no value can end its literal, and no character set or sql_mode alters it.
type mysqlSyntax struct {
	tables tables
	// locks makes every query a locking read.
	locks bool
	// sharded says that the tables are in a sharded keyspace of Vitess.
	sharded bool
}

func (m mysqlSyntax) isSharded() bool { return m.sharded }

func appendHexLiteral(sql, value []byte) []byte {
	return append(hex.AppendEncode(append(sql, "X'"...), value), '\'')
}

// appendLiteral spells a value that is not NULL. Numbers and times come from our own formats.
func appendLiteral(sql []byte, kind sqlType, value string) []byte {
	switch kind {
	case integer, boolean:
		return append(sql, value...)
	case timestamp:
		date, clock, _ := strings.Cut(strings.TrimSuffix(value, "Z"), "T")
		return append(sql, "'"+date+" "+clock+"'"...)
	}
	return appendHexLiteral(sql, []byte(value))
}

func literal(kind sqlType, value string) string { return string(appendLiteral(nil, kind, value)) }

// literalList is the kind of a parameter that set has spelled already.
const literalList sqlType = -1

func (mysqlSyntax) param(n int, kind sqlType) string { return fmt.Sprintf("?%d:%d", n, kind) }

// A quoted name is matched too, so that nothing within it is taken for a parameter.
var placeholder = regexp.MustCompile("`[^`]*`|''|\\?\\d+:-?\\d+")

func (m mysqlSyntax) complete(query statement) statement {
	sql := placeholder.ReplaceAllStringFunc(query.sql, func(match string) string {
		switch match[0] {
		case '`':
			return match
		case '\'':
			return literal(text, "") // MariaDB has an sql_mode in which '' is NULL.
		}
		position, kindNumber, _ := strings.Cut(match[1:], ":")
		n, _ := strconv.Atoi(position) // The pattern has matched both numbers.
		kind, _ := strconv.Atoi(kindNumber)
		switch value := query.args[n-1]; {
		case value == nil:
			return "NULL"
		case sqlType(kind) == literalList:
			return fmt.Sprint(value)
		default:
			return literal(sqlType(kind), fmt.Sprint(value))
		}
	})
	sql = strings.Replace(sql, "SELECT ", "SELECT "+afresh+" ", 1)
	return statement{sql: sql + onlyIf(m.locks, " LOCK IN SHARE MODE")}
}

func (mysqlSyntax) set(texts []string) string {
	if len(texts) == 0 {
		texts = []string{"\x00"} // A list cannot be empty, and no row has this text.
	}
	literals := make([]string, len(texts))
	for i, s := range texts {
		literals[i] = literal(text, s)
	}
	return strings.Join(literals, ", ")
}

func (m mysqlSyntax) members(n int) string { return "IN (" + m.param(n, literalList) + ")" }

func (m mysqlSyntax) through(x index) string { return m.tables.of(x.table) + forceIndex(x) }

// MySQL names indexes within their table, so the suffix is enough.
func indexName(x index) string { return "by" + x.suffix }

func forceIndex(x index) string {
	if x.suffix == "" {
		return " FORCE INDEX (PRIMARY)"
	}
	return " FORCE INDEX (" + indexName(x) + ")"
}

// anyClaim is for a search without a snapshot. A Subject may have been taken since the held ones were read.
const anyClaim = "claims_subject = TRUE"

func (m mysqlSyntax) lookup(x index, set int) string {
	from, condition := m.through(x), where(x.first()+" "+m.members(set), x.where)
	switch {
	case m.sharded && x == byClaim:
		// A lookup on the Subject would grow with every operation that has had it.
		from, condition = m.referenced(set), where("subject = name", anyClaim)
	case m.locks && x == byClaim:
		condition = where("subject "+m.members(set), anyClaim)
	case m.sharded && m.locks && x.unique:
		// Vitess would read its lookup from the snapshot. This asks every shard.
		i := slices.IndexFunc(lookupVindexes, func(l lookupVindex) bool { return l.index == x })
		from = m.tables.of(x.table) + " IGNORE VINDEX (" + m.tables.quote(m.tables.name+lookupVindexes[i].suffix) + ")"
	}
	if m.locks {
		return from + condition // A lock does not reach into a subquery.
	}
	return fmt.Sprintf("(SELECT %s FROM %s%s) AS hit", names(x.table.columns), from, condition)
}

func (m mysqlSyntax) referenced(set int) string {
	columns := join(operations.columns, func(c column) string { return "op." + c.name })
	return fmt.Sprintf("(SELECT hit.name, %s FROM %s AS hit STRAIGHT_JOIN %s AS op%s ON op.id = hit.id WHERE hit.name %s) AS found",
		columns, m.tables.of(references), m.tables.of(operations), forceIndex(byID), m.members(set))
}

func (mysqlSyntax) limitTo(param string) string { return " LIMIT " + param }

// An amount can have more digits than a DECIMAL, so the column is text.
func (mysqlSyntax) sum(string) string { return "" }

// MySQL would not use an index to compare two rows.
func (mysqlSyntax) comparePair(column, comparison, at, id string) string {
	return fmt.Sprintf("%[1]s %[2]s= %[3]s AND (%[1]s %[2]s %[3]s OR id %[2]s %[4]s)", column, comparison, at, id)
}

// With parseTime, the driver would take a DATETIME for a time in the zone of its choice.
func (mysqlSyntax) selectTime(column string) string {
	return "DATE_FORMAT(" + column + ", '%Y-%m-%dT%H:%i:%s.%fZ')"
}
