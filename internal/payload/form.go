package payload

import (
	"bytes"
	"errors"
	"fmt"
)

func scanForm(nodes []node, b []byte) ([]node, error) {
	if bytes.IndexByte(b, ';') >= 0 {
		// Some servers split fields there and some do not.
		return nil, errors.New("the form has a semicolon that is not escaped as %3B")
	}
	for i := indexOrEnd(b, '%'); i < len(b); i += 3 + indexOrEnd(b[i+3:], '%') {
		if hexDigit(at(b, i+1))|hexDigit(at(b, i+2)) < 0 {
			return nil, fmt.Errorf("the form has an invalid escape at byte %d", i)
		}
	}
	nodes = append(nodes, node{kind: kindForm, text: spanOf(0, len(b))})
	for start, end := 0, 0; start < len(b); start = end + 1 {
		if end = start + indexOrEnd(b[start:], '&'); end == start {
			continue
		}
		equals := start + indexOrEnd(b[start:end], '=')
		n := node{kind: kindField, size: 1, name: spanOf(start, equals), text: spanOf(min(equals+1, end), end)}
		n.nameEscaped, n.textEscaped = hasEscapes(n.name.in(b)), hasEscapes(n.text.in(b))
		nodes = append(nodes, n)
	}
	nodes[0].size = int32(len(nodes))
	return nodes, nil
}

func indexOrEnd(b []byte, c byte) int {
	if i := bytes.IndexByte(b, c); i >= 0 {
		return i
	}
	return len(b)
}

func hasEscapes(text []byte) bool {
	return bytes.IndexByte(text, '%') >= 0 || bytes.IndexByte(text, '+') >= 0
}

// appendFormText decodes a name or value that has been scanned.
func appendFormText(dst, s []byte) []byte {
	for i := 0; i < len(s); i++ {
		c := s[i]
		switch c {
		case '+':
			c = ' '
		case '%':
			c = byte(hexDigit(s[i+1])<<4 | hexDigit(s[i+2]))
			i += 2
		}
		dst = append(dst, c)
	}
	return dst
}
