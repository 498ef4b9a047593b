package config

import "github.com/pelletier/go-toml/v2/unstable"

// A place is a dotted key, or one item of its list.
type place struct {
	key  string
	item int
}

const wholeValue = -1

// keyLines finds the line of every place in a valid document. The decoder
// keeps no positions, so this is a second pass, made only for an error.
func keyLines(content []byte) map[place]int {
	finder := lineFinder{lines: map[place]int{}}
	finder.parser.Reset(content)
	section := ""
	for finder.parser.NextExpression() {
		if node := finder.parser.Expression(); node.Kind == unstable.KeyValue {
			finder.noteKeyValue(section, node)
		} else {
			section = finder.noteKey("", node) + "."
		}
	}
	return finder.lines
}

type lineFinder struct {
	parser unstable.Parser
	lines  map[place]int
}

func (f *lineFinder) noteKey(prefix string, node *unstable.Node) (key string) {
	for parts := node.Key(); parts.Next(); prefix = key + "." {
		key = prefix + string(parts.Node().Data)
		if at := (place{key, wholeValue}); f.lines[at] == 0 {
			f.lines[at] = f.lineOf(parts.Node())
		}
	}
	return key
}

func (f *lineFinder) noteKeyValue(prefix string, node *unstable.Node) {
	key := f.noteKey(prefix, node)
	for i, children := 0, node.Value().Children(); children.Next(); i++ {
		switch child := children.Node(); child.Kind {
		case unstable.KeyValue:
			f.noteKeyValue(key+".", child)
		case unstable.String:
			f.lines[place{key, i}] = f.lineOf(child)
		default:
			f.lines[place{key, i}] = f.lines[place{key, wholeValue}]
		}
	}
}

func (f *lineFinder) lineOf(node *unstable.Node) int {
	return f.parser.Shape(node.Raw).Start.Line
}
