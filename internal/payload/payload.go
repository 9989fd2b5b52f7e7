// Package payload reads JSON and form bodies without decoding them whole.
//
// One scan validates a body and notes where each value lies. Reading a path,
// setting one and writing the canonical bytes all work from those notes. No
// error quotes a body.
package payload

import (
	"errors"
	"math"
	"strings"
)

// The media types of the bodies that have a structure.
const (
	Form = "application/x-www-form-urlencoded"
	JSON = "application/json"
)

// MediaType returns [Form] or [JSON] for a Content-Type that stands for one of
// them, and "" for any other.
func MediaType(contentType string) string {
	if contentType == Form || contentType == JSON {
		return contentType
	}
	name, _, _ := strings.Cut(contentType, ";")
	switch name = strings.ToLower(strings.TrimSpace(name)); {
	case name == Form:
		return Form
	case name == JSON, strings.HasSuffix(name, "+json"):
		return JSON
	}
	return ""
}

// Parse validates a body of the media type [Form] or [JSON]. An empty body has
// no fields. The result refers to body, which must not change.
func Parse(mediaType string, body []byte) (Value, error) {
	return parse(make([]node, 0, min(len(body)/20+4, 1024)), mediaType, body)
}

// Parser reuses its memory, for the bodies of every request. The zero value is ready.
type Parser struct{ nodes []node }

// Parse is the function of that name. Its result lasts until the next call.
func (p *Parser) Parse(mediaType string, body []byte) (Value, error) {
	v, err := parse(p.nodes[:0], mediaType, body)
	if v.nodes != nil {
		p.nodes = v.nodes
	}
	return v, err
}

func parse(nodes []node, mediaType string, body []byte) (Value, error) {
	if len(body) > math.MaxInt32 {
		return Value{}, errors.New("the body is too large")
	}
	var err error
	switch {
	case mediaType == Form:
		nodes, err = scanForm(nodes, body)
	case len(body) > 0:
		nodes, err = scanJSON(nodes, body)
	}
	if err != nil {
		return Value{}, err
	}
	return Value{body, nodes}, nil
}

type kind uint8

const (
	kindLiteral kind = iota // a number, true, false or null
	kindString
	kindArray
	kindObject
	kindForm
	kindField // the value of a form's field
)

// node says where one value and its name lie. The nodes of a value's contents
// follow its own.
type node struct {
	name, text span
	size       int32 // this node and those of its contents
	kind       kind
	// The escaped flags spare most text from being decoded.
	nameEscaped, textEscaped bool
}

// span leaves out a string's quotes.
type span struct{ start, end int32 }

func spanOf(start, end int) span { return span{int32(start), int32(end)} }

func (s span) in(body []byte) []byte { return body[s.start:s.end:s.end] }

// appendDecoded appends the name or the text of n without its escapes.
func (n *node) appendDecoded(dst, escaped []byte) []byte {
	if n.kind == kindField {
		return appendFormText(dst, escaped)
	}
	return appendJSONText(dst, escaped)
}
