package toolservers

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/koloni-dev/koloni/internal/fault"
)

// Limits on a call's arguments, which a person may have to read. Schemas nest no deeper.
const (
	MaxArgumentBytes = 256 << 10
	MaxNesting       = 32
)

// Arguments are a call's, in one spelling: what is checked and shown is what is sent.
type Arguments struct {
	Object map[string]any
	// Keys and Values hold every name, and every string and number, without JSON's escapes.
	Keys, Values []string
}

// ParseArguments reads an object. Of two members with one name, it keeps the last.
func ParseArguments(raw json.RawMessage) (a Arguments, err error) {
	if len(raw) > MaxArgumentBytes {
		return a, fault.TooLarge.Errorf("the arguments have %d bytes, and the limit is %d; send less", len(raw), MaxArgumentBytes)
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if decoder.UseNumber(); len(raw) > 0 && decoder.Decode(&a.Object) != nil {
		return a, fault.Invalid.Errorf(`the arguments are not a JSON object; write them like {"query": "words"}`)
	}
	keep := func(in *[]string) func(string) string {
		return func(text string) string { *in = append(*in, text); return text }
	}
	object, fits := rewrite(a.Object, keep(&a.Keys), keep(&a.Values), 1)
	if !fits {
		return a, fault.TooLarge.Errorf("the arguments nest more than %d deep, which is the limit; make them flatter", MaxNesting)
	}
	a.Object = object.(map[string]any)
	return a, nil
}

// rewrite returns a copy of a JSON value with its names and strings changed. Numbers are only shown to text.
func rewrite(value any, key, text func(string) string, depth int) (_ any, fits bool) {
	if depth > MaxNesting {
		return nil, false
	}
	switch value := value.(type) {
	case string:
		return text(value), true
	case json.Number:
		text(value.String())
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			if items[i], fits = rewrite(item, key, text, depth+1); !fits {
				return nil, false
			}
		}
		return items, true
	case map[string]any:
		members := map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if members[key(name)], fits = rewrite(value[name], key, text, depth+1); !fits {
				return nil, false
			}
		}
		return members, true
	}
	return value, true
}
