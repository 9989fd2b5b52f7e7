package sqlstore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
)

// On Vitess an operation lies on the shard of its ID, together with its row of the
// outbox and its references. So each write is whole or absent on one shard.

// lookupVindex leads from the values of a column to the shards that have them.
type lookupVindex struct {
	index
	suffix string
}

// The unique ones come first, so that a refused statement leaves nothing in the others.
var lookupVindexes = []lookupVindex{
	{byKey, "_lookup_key"},
	{byHeldSubject, "_lookup_held"},
	{byProviderRef, "_lookup_ref"},
	{byRequestID, "_lookup_request"},
	{byReference, "_lookup_name"},
}

// storage is the table in which Vitess keeps the lookup.
func (l lookupVindex) storage() *table {
	key := "name, keyspace_id"
	if l.unique {
		key = "name"
	}
	return &table{l.suffix, []column{{"name", text, true}, {"keyspace_id", text, true}}, key}
}

func (l lookupVindex) vindex(t tables) vindex {
	v := vindex{Type: "consistent_lookup_unique", Owner: t.name + l.table.suffix, Params: map[string]string{
		"table": onlyIf(t.schema != "", t.quote(t.schema)+".") + t.name + l.suffix,
		"from":  "name", "to": "keyspace_id", "ignore_nulls": "true",
	}}
	if !l.unique {
		// Such an entry is committed before its row, and never deleted. With a
		// consistent_lookup, an entry left by a crash could block its row for ever.
		v.Type, v.Params["autocommit"] = "lookup", "true"
	}
	return v
}

// These are the parts of Vitess's VSchema that we use.
type (
	vschema struct {
		Sharded  bool                    `json:"sharded"`
		Vindexes map[string]vindex       `json:"vindexes"`
		Tables   map[string]vschemaTable `json:"tables"`
	}
	vindex struct {
		Type   string            `json:"type"`
		Params map[string]string `json:"params,omitempty"`
		Owner  string            `json:"owner,omitempty"`
	}
	vschemaTable struct {
		ColumnVindexes []columnVindex `json:"column_vindexes"`
	}
	columnVindex struct {
		Column string `json:"column"`
		Name   string `json:"name"`
	}
)

func newVSchema(t tables) vschema {
	const hash = "xxhash"
	v := vschema{Sharded: true, Vindexes: map[string]vindex{hash: {Type: hash}}, Tables: map[string]vschemaTable{}}
	// The first vindex of a table decides the shard.
	add := func(x *table, column, vindex string) {
		name := t.name + x.suffix
		v.Tables[name] = vschemaTable{append(v.Tables[name].ColumnVindexes, columnVindex{column, vindex})}
	}
	for x, column := range map[*table]string{operations: "id", references: "id", outbox: "id", checkpoints: "name", formats: "format"} {
		add(x, column, hash)
	}
	for _, l := range lookupVindexes {
		v.Vindexes[t.name+l.suffix] = l.vindex(t)
		add(l.table, l.first(), t.name+l.suffix)
		add(l.storage(), "name", hash)
	}
	return v
}

var plainName = regexp.MustCompile(`^\w+$`)

// Vitess writes the name of a lookup's table into its statements without quotes.
func (t tables) checkVitessName() error {
	if !plainName.MatchString(t.name) {
		return fmt.Errorf("on Vitess the table's name %q may have only letters, digits and underscores", t.name)
	}
	return nil
}

func newVitessTables(options []Option) (tables, error) {
	t, err := newMySQLTables(options)
	if nameErr := t.checkVitessName(); nameErr != nil {
		err = cmp.Or(err, fmt.Errorf("sqlstore: %w", nameErr))
	}
	return t, err
}

// VitessVSchema returns the VSchema of a sharded keyspace, as JSON. Apply it before
// you call [NewMySQL], which refuses a sharded keyspace without it. If the keyspace has
// tables of yours too, add these vindexes and tables to your own VSchema.
func VitessVSchema(options ...Option) (string, error) {
	t, err := newVitessTables(options)
	if err != nil {
		return "", err
	}
	encoded, err := json.MarshalIndent(newVSchema(t), "", "  ")
	return string(encoded) + "\n", err
}

// VitessMigration is [MySQLMigration] with the tables of the lookups in [VitessVSchema].
func VitessMigration(options ...Option) (string, error) {
	t, err := newVitessTables(options)
	if err != nil {
		return "", err
	}
	m := newMySQL(nil, t)
	m.sharded = true
	return script(creation(m, t)), nil
}
