package payload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

const maxDepth = 64

var errDepth = fmt.Errorf("the JSON body is nested more than %d deep", maxDepth)

// scanJSON keeps its own stack, so that nodes can stay on its caller's.
func scanJSON(nodes []node, b []byte) ([]node, error) {
	var open [maxDepth]int32
	depth, i, ok := 0, 0, true
	for ok {
		n := node{size: 1}
		i = skipSpace(b, i)
		if depth > 0 && nodes[open[depth-1]].kind == kindObject {
			start := i
			if i, n.nameEscaped, ok = scanString(b, i); !ok {
				break
			}
			n.name = spanOf(start+1, i-1)
			if i = skipSpace(b, i); at(b, i) != ':' {
				break
			}
			i = skipSpace(b, i+1)
		}

		start := i
		switch c := at(b, i); c {
		case '{', '[':
			if depth == maxDepth {
				return nil, errDepth
			}
			if n.kind = kindArray; c == '{' {
				n.kind = kindObject
			}
			n.text.start, open[depth] = int32(i), int32(len(nodes))
			depth++
			if i = skipSpace(b, i+1); at(b, i) != closer(n.kind) {
				nodes = append(nodes, n)
				continue
			}
		case '"':
			i, n.textEscaped, ok = scanString(b, i)
			n.kind, n.text = kindString, spanOf(start+1, i-1)
		default:
			i, ok = scanLiteral(b, i)
			n.text = spanOf(start, i)
		}
		nodes = append(nodes, n)

		for ok {
			if i = skipSpace(b, i); depth == 0 {
				if i == len(b) {
					return nodes, nil
				}
				ok = false
			} else if at(b, i) == ',' {
				i++
				break
			} else if parent := &nodes[open[depth-1]]; at(b, i) == closer(parent.kind) {
				i++
				depth--
				parent.text.end, parent.size = int32(i), int32(len(nodes))-open[depth]
			} else {
				ok = false
			}
		}
	}
	return nil, fmt.Errorf("the body is not valid JSON, at byte %d", i)
}

func closer(k kind) byte {
	if k == kindObject {
		return '}'
	}
	return ']'
}

// at returns 0, which is valid nowhere, past the end.
func at(b []byte, i int) byte {
	if i < len(b) {
		return b[i]
	}
	return 0
}

func skipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

// scanString returns the place after the string whose quote is at i.
func scanString(b []byte, i int) (end int, escaped, ok bool) {
	if at(b, i) != '"' {
		return i, false, false
	}
	for i++; ; {
		// Skip, eight at a time, what is no quote, backslash, control or non-ASCII byte.
		for i+8 <= len(b) {
			const ones, tops = 0x0101010101010101, 0x8080808080808080
			w := binary.LittleEndian.Uint64(b[i:])
			if special := (w | (w - ones*' ') | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)) & tops; special != 0 {
				i += bits.TrailingZeros64(special) / 8
				break
			}
			i += 8
		}
		width := 1
		switch c := at(b, i); {
		case c == '"':
			return i + 1, escaped, true
		case c == '\\':
			_, width = escape(b[i:])
			escaped = true
		case c < ' ':
			width = 0
		case c >= utf8.RuneSelf:
			if _, width = utf8.DecodeRune(b[i:]); width == 1 {
				width = 0
			}
		}
		if width == 0 {
			return i, false, false
		}
		i += width
	}
}

// escape reads the escape at the start of b. Its width is 0 if it is invalid.
func escape(b []byte) (r rune, width int) {
	if i := bytes.IndexByte([]byte(`"\/bfnrt`), at(b, 1)); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	if len(b) < 6 || b[1] != 'u' {
		return 0, 0
	}
	for _, c := range b[2:6] {
		if r = r<<4 | hexDigit(c); r < 0 {
			return 0, 0
		}
	}
	return r, 6
}

// hexDigit returns -1 for any other byte.
func hexDigit(c byte) rune {
	switch {
	case '0' <= c && c <= '9':
		return rune(c - '0')
	case 'a' <= c|0x20 && c|0x20 <= 'f':
		return rune(c|0x20-'a') + 10
	}
	return -1
}

func scanLiteral(b []byte, i int) (end int, ok bool) {
	if at(b, i) > '9' {
		for _, word := range [...]string{"null", "false", "true"} {
			if len(b)-i >= len(word) && string(b[i:i+len(word)]) == word {
				return i + len(word), true
			}
		}
		return i, false
	}
	if at(b, i) == '-' {
		i++
	}
	if at(b, i) == '0' {
		i, ok = i+1, true
	} else {
		i, ok = scanDigits(b, i)
	}
	if ok && at(b, i) == '.' {
		i, ok = scanDigits(b, i+1)
	}
	if ok && at(b, i)|0x20 == 'e' {
		if i++; at(b, i) == '+' || at(b, i) == '-' {
			i++
		}
		i, ok = scanDigits(b, i)
	}
	return i, ok
}

func scanDigits(b []byte, start int) (end int, ok bool) {
	for end = start; at(b, end)-'0' <= 9; {
		end++
	}
	return end, end > start
}

// appendJSONText decodes the inside of a string that has been scanned.
func appendJSONText(dst, s []byte) []byte {
	for {
		i := bytes.IndexByte(s, '\\')
		if i < 0 {
			return append(dst, s...)
		}
		r, width := escape(s[i:])
		dst, s = append(dst, s[:i]...), s[i+width:]
		if utf16.IsSurrogate(r) && at(s, 0) == '\\' {
			low, width := escape(s)
			if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
				r, s = pair, s[width:]
			}
		}
		if utf16.IsSurrogate(r) {
			// U+FFFD in the place of half a pair would make different bodies equal.
			dst = append(dst, 0xff, byte(r>>8), byte(r))
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
}
