package sqlstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// commitBatch makes the writes in one statement.
func (p *postgres) commitBatch(ctx context.Context, conn session, writes []*write) error {
	// Every process locks its rows in the same order.
	slices.SortStableFunc(writes, func(a, b *write) int { return strings.Compare(a.id(), b.id()) })
	creates, updates := make([]*write, 0, len(writes)), make([]*write, 0, len(writes))
	for i, w := range writes {
		switch w.result = conflicted; {
		case i > 0 && w.id() == writes[i-1].id():
			w.result = deferred // One statement cannot write a row twice.
		case w.create:
			creates = append(creates, w)
		default:
			updates = append(updates, w)
		}
	}
	buf := p.buffer()
	defer p.keep(buf)
	*buf = (*buf)[:0]
	statement, args := p.many.of(writes[0]), make([]any, 0, 3)
	for _, half := range [...][]*write{creates, updates} {
		if len(half) > 0 {
			args = append(args, pack(half, buf))
		}
	}
	if len(args) == 2 {
		statement = p.mixed
	}
	var id string
	return conn.query(ctx, statement, append(args, *buf), []any{&id}, func() error {
		i, found := slices.BinarySearchFunc(writes, id, func(w *write, id string) int { return strings.Compare(w.id(), id) })
		if !found {
			return fmt.Errorf("the database altered the ID %q", id)
		}
		writes[i].result = applied
		return nil
	})
}

// buffer does not use a sync.Pool, which under load is emptied too often for
// buffers of this size.
func (p *postgres) buffer() *[]byte {
	select {
	case buf := <-p.buffers:
		return buf
	default:
		return new([]byte)
	}
}

func (p *postgres) keep(buf *[]byte) {
	select {
	case p.buffers <- buf:
	default:
	}
}

// pack appends writes of one kind to buf, and returns an array that says where the
// parts lie: the records, then the text of an array for each column, then two
// arrays that locate the records. With a parameter for each array, a driver would
// copy the batch again and again as its message grows.
func pack(writes []*write, buf *[]byte) string {
	next := len(*buf) + 1
	for _, w := range writes {
		*buf = append(*buf, w.record...)
	}
	parts := append(make([]byte, 0, 256), '{')
	array := func(element func(buf []byte, w *write) []byte) {
		start := len(*buf)
		*buf = append(*buf, '{')
		for _, w := range writes {
			*buf = append(element(*buf, w), ',')
		}
		(*buf)[len(*buf)-1] = '}'
		parts = append(appendInt(append(appendInt(parts, start+1), ','), len(*buf)-start), ',')
	}
	for i := range writes[0].values {
		array(func(buf []byte, w *write) []byte {
			if w.values[i] == "" {
				return append(buf, "NULL"...)
			}
			return appendElement(buf, w.values[i])
		})
	}
	array(func(buf []byte, w *write) []byte {
		next += len(w.record)
		return appendInt(buf, next-len(w.record))
	})
	array(func(buf []byte, w *write) []byte { return appendInt(buf, len(w.record)) })
	parts[len(parts)-1] = '}'
	return string(parts)
}

// unnest turns what pack wrote into rows. In a select list, unlike in FROM, the
// arrays are not copied to a temporary store first.
func unnest(create bool, parts, packed string) string {
	array := func(n int, elements string) string {
		return fmt.Sprintf("unnest(convert_from(substr(%[1]s::bytea, (%[2]s::int[])[%[3]d], (%[2]s::int[])[%[4]d]), pg_client_encoding())::%[5]s[])",
			packed, parts, 2*n-1, 2*n, elements)
	}
	c := written(create)
	arrays := join(c, func(c column, n int) string { return array(n, postgresTypes[c.kind]) })
	return fmt.Sprintf("%s, substr(%s::bytea, %s, %s)", arrays, packed, array(len(c)+1, "int"), array(len(c)+2, "int"))
}

func appendInt(buf []byte, n int) []byte { return strconv.AppendInt(buf, int64(n), 10) }

func appendElement(buf []byte, s string) []byte {
	buf = append(buf, '"')
	for i := range len(s) {
		if s[i] == '"' || s[i] == '\\' {
			buf = append(buf, '\\')
		}
		buf = append(buf, s[i])
	}
	return append(buf, '"')
}
