package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// The decoder's time grows with the square of the number of keys.
const (
	maxValues  = 5000
	maxNesting = 8
)

// A value is a table, a list or a scalar of a TOML document. The decoder keeps
// neither order nor positions, and messages need both.
type value struct {
	kind      unstable.Kind
	name, key string // key is dotted, and an item has its list's
	text      string
	inner     []*value
	offset    int
	depth     int
}

// A badValue is an error in one value. Its text says which.
type badValue struct {
	offset int
	error
}

func (b badValue) Unwrap() error { return b.error }

// blame points err at v, unless it points at a part of v already.
func (v *value) blame(err error) error {
	if _, placed := errors.AsType[badValue](err); placed || err == nil {
		return err
	}
	return badValue{v.offset, fmt.Errorf("%s: %w", v.key, err)}
}

func (v *value) find(name string) *value {
	if i := slices.IndexFunc(v.inner, func(inner *value) bool { return inner.name == name }); i >= 0 {
		return v.inner[i]
	}
	return nil
}

// String writes v on one line.
func (v *value) String() string {
	parts := make([]string, len(v.inner))
	for i, inner := range v.inner {
		if parts[i] = inner.String(); v.kind == unstable.Table {
			parts[i] = inner.name + " = " + parts[i]
		}
	}
	switch v.kind {
	case unstable.Table:
		return "{" + strings.Join(parts, ", ") + "}"
	case unstable.Array:
		return "[" + strings.Join(parts, ", ") + "]"
	case unstable.String:
		return strconv.Quote(v.text)
	}
	return v.text
}

// readDocument gives the top table of a TOML document to read, and returns
// the first error with its line.
func readDocument(content []byte, read setter) (line int, err error) {
	top, err := buildTree(content)
	if err == nil {
		// The parser alone lets a key be set twice.
		if err := toml.Unmarshal(content, new(map[string]any)); err != nil {
			return explainSyntax(content, err)
		}
		err = read(top)
	}
	bad, _ := errors.AsType[badValue](err)
	return 1 + bytes.Count(content[:bad.offset], []byte("\n")), err
}

func explainSyntax(content []byte, err error) (line int, _ error) {
	line, column := 1, 1
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column = syntax.Position()
	}
	// The decoder would name only the first byte of a pasted quote or space.
	text := bytes.Split(content, []byte("\n"))[line-1]
	if r, size := utf8.DecodeRune(text[min(column-1, len(text)):]); size > 1 {
		return line, fmt.Errorf("%#U cannot stand here; type plain spaces and straight quotes", r)
	}
	return line, fmt.Errorf(`%.200s; the file must be TOML in UTF-8, with lines like level = "ask"`, strings.TrimPrefix(err.Error(), "toml: "))
}

// buildTree fails only past a limit. It stops quietly at bad syntax.
func buildTree(content []byte) (*value, error) {
	var parser unstable.Parser
	var b treeBuilder
	top := &value{kind: unstable.Table}
	section := top
	for parser.Reset(content); b.err == nil && parser.NextExpression(); {
		switch node := parser.Expression(); node.Kind {
		case unstable.KeyValue:
			b.fill(b.reach(section, node), node.Value())
		case unstable.ArrayTable:
			list := b.reach(top, node)
			list.kind = unstable.Array
			section = b.add(list, list.key, b.lastKey)
		default:
			section = b.reach(top, node)
		}
	}
	return top, b.err
}

type treeBuilder struct {
	values  int
	lastKey int // its offset
	err     error
}

func (b *treeBuilder) add(outer *value, key string, offset int) *value {
	v := &value{kind: unstable.Table, key: key, offset: offset, depth: outer.depth + 1}
	outer.inner = append(outer.inner, v)
	if b.values++; b.values > maxValues || v.depth > maxNesting {
		b.err = badValue{offset, fmt.Errorf("the file has more than %d values, or nests them more than %d deep; make it simpler", maxValues, maxNesting)}
	}
	return v
}

// reach returns the value that node's dotted key names, making it if need be.
func (b *treeBuilder) reach(v *value, node *unstable.Node) *value {
	for parts := node.Key(); b.err == nil && parts.Next(); {
		if v.kind == unstable.Array && len(v.inner) > 0 {
			v = v.inner[len(v.inner)-1]
		}
		name := string(parts.Node().Data)
		b.lastKey = int(parts.Node().Raw.Offset)
		inner := v.find(name)
		if inner == nil {
			// Each value below repeats this key, and no valid one is long.
			inner = b.add(v, fmt.Sprintf("%.100s", dotted(v.key, name)), b.lastKey)
			inner.name = name
		}
		v = inner
	}
	return v
}

func (b *treeBuilder) fill(v *value, node *unstable.Node) {
	if node.Kind != unstable.InlineTable {
		v.kind, v.text = node.Kind, string(node.Data)
	}
	for children := node.Children(); b.err == nil && children.Next(); {
		if child := children.Node(); child.Kind == unstable.KeyValue {
			b.fill(b.reach(v, child), child.Value())
		} else {
			// A list has no position of its own.
			b.fill(b.add(v, v.key, max(v.offset, int(child.Raw.Offset))), child)
		}
	}
}

func dotted(section, name string) string {
	if section == "" {
		return name
	}
	return section + "." + name
}
