package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// halfPair matches where encoding/json may put U+FFFD, and so is no oracle.
var halfPair = regexp.MustCompile(`(?i)\\ud[89a-f]`)

func decodeJSON(t *testing.T, body []byte) (v any) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&v))
	return v
}

// requireDigitsCount changes each of the first digits in turn.
func requireDigitsCount(t *testing.T, mediaType string, body, want []byte) {
	for i, c := range body[:min(len(body), 200)] {
		if '0' <= c && c <= '9' {
			changed := bytes.Clone(body)
			changed[i] = '0' + (c-'0'+1)%10
			if got, err := Canonical(nil, mediaType, changed); err == nil {
				require.NotEqual(t, want, got, "%s", changed)
			}
		}
	}
}

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	f.Add([]byte(`{"b":[1.50,-0,2E+7,{"x":null}],"a":"\u00e9<\n"}`), []byte(`{"a":"é<\u000a","b":[1.50,-0,2E+7,{"x":null}]}`))
	f.Add([]byte(`{"a":1,"a":2}`), []byte(`[true,false,"\ud83d\ude00"]`))
	f.Add([]byte(`["a long string with a \" in it","b"]`), []byte(`[1,]`))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		v, err := Parse(JSON, a)
		if len(a) == 0 || errors.Is(err, errDepth) {
			return
		}
		require.Equal(t, json.Valid(a) && utf8.Valid(a), err == nil, "%v", err)
		want, err := Canonical(nil, JSON, a)
		if err != nil {
			return
		}
		requireDigitsCount(t, JSON, a, want)
		if halfPair.Match(a) || halfPair.Match(b) {
			return
		}
		meaning := decodeJSON(t, a)
		respelt, err := json.MarshalIndent(meaning, "", "\t")
		require.NoError(t, err)
		require.Equal(t, string(want), canonical(t, JSON, string(respelt)))
		if other, err := Canonical(nil, JSON, b); err == nil && len(b) > 0 {
			require.Equal(t, reflect.DeepEqual(meaning, decodeJSON(t, b)), bytes.Equal(want, other))
		}
		if object, ok := meaning.(map[string]any); ok && utf8.Valid(b) {
			marked, err := v.Set("a", string(b))
			require.NoError(t, err)
			object["a"] = string(b)
			require.Equal(t, object, decodeJSON(t, marked))
			require.Equal(t, string(b), parsed(t, JSON, string(marked)).Get("a").Text())
		}
	})
}

func FuzzFormAgreesWithTheStandardLibrary(f *testing.F) {
	f.Add("amount=100&metadata%5Ba%5D=x+y&e", "e=&metadata[a]=x%20y&amount=100")
	f.Add("a=1&a=2&=3&a==", "a=%zz")
	f.Fuzz(func(t *testing.T, a, b string) {
		meaning, oracleErr := url.ParseQuery(a)
		want, err := Canonical(nil, Form, []byte(a))
		require.Equal(t, oracleErr == nil, err == nil, "%v", err)
		if err != nil {
			return
		}
		requireDigitsCount(t, Form, []byte(a), want)
		if strings.Contains(meaning.Encode(), "%5B%5D%5B") {
			return // Here the order of different names counts, which net/url does not keep.
		}
		require.Equal(t, string(want), canonical(t, Form, meaning.Encode()))
		if other, err := url.ParseQuery(b); err == nil {
			require.Equal(t, reflect.DeepEqual(meaning, other), string(want) == canonical(t, Form, b))
		}
		marked, err := parsed(t, Form, a).Set("a", b)
		require.Equal(t, len(meaning["a"]) > 1, err != nil)
		if err == nil {
			meaning.Set("a", b)
			require.Equal(t, canonical(t, Form, meaning.Encode()), canonical(t, Form, string(marked)))
		}
	})
}
