package memstore

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"iter"
	"math"
	"slices"
	"sort"
)

// A listing is a set of rows in order of a time and their IDs. It is one of
// these, or the hash of a name that its rows share.
type listing uint64

const (
	none listing = iota
	all
	unfinished
	work
	news
)

// kind says which field a name is from.
type kind uint64

const (
	byID kind = iota
	byKey
	byMark
	byRef
	bySubject
	byHolder
	byTarget
)

// The seed keeps chosen names from colliding. No result depends on it.
var seed = maphash.MakeSeed()

func named(k kind, name string) listing {
	if name == "" {
		return none
	}
	return listing(1<<63 | maphash.String(seed, name)&^7 | uint64(k))
}

// place is where in a listing a row stands.
type place struct {
	listing listing
	at      int64
}

type entry struct {
	at  int64
	row int
}

type bound struct {
	at int64
	id []byte
}

// span is a part of a listing: from one bound, up to but without the other.
type span struct {
	from, to   bound
	descending bool
}

var everything = span{from: bound{at: math.MinInt64}, to: bound{at: math.MaxInt64}}

// index holds every listing. Most have one row, and take no pointer. The others
// are cut into chunks, so that a change moves few entries.
type index struct {
	single  map[listing]entry
	several map[listing][][]entry
	id      func(row int) []byte
}

const maxChunk = 256

func newIndex(id func(row int) []byte) index {
	return index{single: map[listing]entry{}, several: map[listing][][]entry{}, id: id}
}

func (x *index) add(p place, row int) {
	if p.listing == none {
		return
	}
	e := entry{p.at, row}
	chunks, ok := x.several[p.listing]
	if !ok {
		first, ok := x.single[p.listing]
		if !ok {
			x.single[p.listing] = e
			return
		}
		delete(x.single, p.listing)
		chunks = [][]entry{{first}}
	}
	c, i := x.seek(chunks, bound{p.at, x.id(row)})
	chunks[c] = slices.Insert(chunks[c], i, e)
	if full := chunks[c]; len(full) == maxChunk {
		chunks[c] = slices.Clone(full[:maxChunk/2])
		chunks = slices.Insert(chunks, c+1, append(full[:0], full[maxChunk/2:]...))
	}
	x.several[p.listing] = chunks
}

func (x *index) remove(p place, row int) {
	chunks, ok := x.several[p.listing]
	if !ok {
		delete(x.single, p.listing)
		return
	}
	c, i := x.seek(chunks, bound{p.at, x.id(row)})
	chunks[c] = slices.Delete(chunks[c], i, i+1)
	if len(chunks[c]) == 0 && len(chunks) > 1 {
		x.several[p.listing] = slices.Delete(chunks, c, c+1)
	}
}

// seek finds the first entry at or after b, or else the end of the last chunk.
// A chunk is empty only if it is the sole one.
func (x *index) seek(chunks [][]entry, b bound) (c, i int) {
	c = sort.Search(len(chunks)-1, func(c int) bool { return x.compare(chunks[c][len(chunks[c])-1], b) >= 0 })
	i = sort.Search(len(chunks[c]), func(i int) bool { return x.compare(chunks[c][i], b) >= 0 })
	return c, i
}

func (x *index) compare(e entry, b bound) int {
	if e.at != b.at {
		return cmp.Compare(e.at, b.at)
	}
	return bytes.Compare(x.id(e.row), b.id)
}

// rows yields at least the rows of l that lie within s, in its order.
func (x *index) rows(l listing, s span) iter.Seq[int] {
	return func(yield func(int) bool) {
		if chunks, ok := x.several[l]; ok {
			x.walk(chunks, s, yield)
		} else if e, ok := x.single[l]; ok {
			yield(e.row)
		}
	}
}

func (x *index) walk(chunks [][]entry, s span, yield func(int) bool) {
	first, start := x.seek(chunks, s.from)
	last, end := x.seek(chunks, s.to)
	for step := range last - first + 1 {
		c := first + step
		if s.descending {
			c = last - step
		}
		low, high := 0, len(chunks[c])
		if c == first {
			low = start
		}
		if c == last {
			high = end
		}
		for step := range high - low {
			i := low + step
			if s.descending {
				i = high - 1 - step
			}
			if !yield(chunks[c][i].row) {
				return
			}
		}
	}
}
