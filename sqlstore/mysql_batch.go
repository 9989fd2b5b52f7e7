package sqlstore

import "context"

// applyBatch makes the writes with a statement or two for each change, and sets their results.
func (m *mysql) applyBatch(ctx context.Context, on sqlSession, writes []*write) error {
	var groups [numChanges][]*write
	for _, w := range oneForEachID(writes) {
		groups[w.change()] = append(groups[w.change()], w)
	}
	for _, group := range groups {
		if err := m.decideAll(ctx, on, group); err != nil {
			return err
		}
	}
	return m.follow(ctx, on, writes)
}

// decideAll is decide for writes that have the same change.
func (m *mysql) decideAll(ctx context.Context, on sqlSession, group []*write) (err error) {
	if len(group) > 0 && changes[group[0].change()].verb != insert {
		group, err = m.lockMatches(ctx, on, group)
	}
	if err != nil || len(group) == 0 {
		return err
	}
	err = on.exec(ctx, m.statement(firstRows(group)))
	if errorNumber(err) != duplicateKey {
		for _, w := range group {
			w.result = applied
		}
		return err
	}
	// The statement was undone. Halving finds the few writes that are refused.
	if len(group) == 1 {
		group[0].result = conflicted
		return nil
	}
	if err := m.decideAll(ctx, on, group[:len(group)/2]); err != nil {
		return err
	}
	return m.decideAll(ctx, on, group[len(group)/2:])
}

// lockMatches returns the writes whose rows meet their condition, and are now locked.
// The others are deferred, because a row that another transaction holds looks the same.
func (m *mysql) lockMatches(ctx context.Context, on session, group []*write) ([]*write, error) {
	rows := firstRows(group)
	query := writeSQL(func(sql *sqlWriter) {
		sql.text("SELECT id FROM ", m.through(index{table: rows.definition().table}), " WHERE ")
		sql.condition(rows)
		sql.text(" FOR UPDATE SKIP LOCKED")
	})
	locked := make(map[string]bool, len(group))
	var id string
	err := on.query(ctx, statement{sql: query}, []any{&id}, func() error {
		locked[id] = true
		return nil
	})
	var matches []*write
	for _, w := range group {
		w.result = deferred
		if locked[w.id()] {
			matches = append(matches, w)
		}
	}
	return matches, err
}

func firstRows(writes []*write) mysqlRows {
	rows := make(mysqlRows, len(writes))
	for i, w := range writes {
		rows[i] = &w.rows[0]
	}
	return rows
}
