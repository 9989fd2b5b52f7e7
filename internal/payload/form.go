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
	nodes = append(nodes, node{kind: kindForm, text: spanOf(0, len(b))})
	for i := 0; i < len(b); i++ {
		start, equals, escaped := i, -1, false
		n := node{kind: kindField, size: 1}
		for ; i < len(b) && b[i] != '&'; i++ {
			switch c := b[i]; {
			case c > '=':
			case c == '=' && equals < 0:
				equals, n.nameEscaped, escaped = i, escaped, false
			case c == '%' && hexDigit(at(b, i+1))|hexDigit(at(b, i+2)) < 0:
				return nil, fmt.Errorf("the form has an invalid escape at byte %d", i)
			case c == '%', c == '+':
				escaped = true
			}
		}
		switch {
		case i == start:
			continue
		case equals < 0:
			n.name, n.text, n.nameEscaped = spanOf(start, i), spanOf(i, i), escaped
		default:
			n.name, n.text, n.textEscaped = spanOf(start, equals), spanOf(equals+1, i), escaped
		}
		nodes = append(nodes, n)
	}
	nodes[0].size = int32(len(nodes))
	return nodes, nil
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
