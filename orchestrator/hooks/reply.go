package hooks

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxFieldLength is in characters, and is the limit of a card decision's message.
const maxFieldLength = 4000

// A Reply is a JSON object whose fields are all strings.
type Reply map[string]string

// ParseReply reads one object that has no fields but these. Blank text is an
// empty one. It is stricter than json.Unmarshal, which takes null for anything,
// ignores letter case, and lets a repeated field overrule the first.
func ParseReply(text []byte, fields ...string) (Reply, error) {
	text = bytes.TrimSpace(text)
	if len(text) == 0 {
		return Reply{}, nil
	}
	if text[0] != '{' || !json.Valid(text) {
		return nil, errors.New("its reply is not one JSON object")
	}
	reply := Reply{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	next := func() (string, bool) {
		token, _ := decoder.Token() // the text is valid
		s, isString := token.(string)
		return s, isString
	}
	for next(); decoder.More(); {
		name, _ := next()
		value, isString := next()
		switch _, repeated := reply[name]; {
		case !slices.Contains(fields, name):
			return nil, fmt.Errorf("its reply has the field %.40q, and may have only %s", name, strings.Join(fields, " and "))
		case repeated:
			return nil, fmt.Errorf("its reply has the field %q twice", name)
		case !isString:
			return nil, fmt.Errorf("its reply's %s is not a string", name)
		case utf8.RuneCountInString(value) > maxFieldLength:
			return nil, fmt.Errorf("its reply's %s is over %d characters", name, maxFieldLength)
		}
		reply[name] = value
	}
	return reply, nil
}
