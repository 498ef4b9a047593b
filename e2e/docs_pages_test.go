package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// A docPage is one Markdown file of the manual.
type docPage struct {
	// path is relative to the top of the repository.
	path, text string
	anchors    map[string]bool
	// spans are the pieces of code within sentences and tables.
	links, spans []docText
	examples     []docExample
}

type docText struct{ place, text string }

// A docExample is a block of code. Its class is what follows the fence, of which a rendered page uses only the first word.
type docExample struct {
	docText
	class string
}

const indented = "(indented)"

func readDocPages(t *testing.T) map[string]*docPage {
	paths, err := doublestar.Glob(os.DirFS(".."), "{*.md,docs/**/*.md}")
	must(t, err)
	pages := map[string]*docPage{}
	for _, path := range paths {
		source, err := os.ReadFile(filepath.Join("..", path))
		must(t, err)
		pages[path] = parseDocPage(path, source)
	}
	if pages["README.md"] == nil || pages["docs/cli.md"] == nil {
		t.Fatalf("the manual is not among %q", paths)
	}
	return pages
}

func parseDocPage(path string, source []byte) *docPage {
	p := &docPage{path: path, text: string(source), anchors: map[string]bool{}}
	at := func(node ast.Node, text string) docText {
		for node.Type() != ast.TypeBlock || node.Lines().Len() == 0 {
			if node = node.Parent(); node == nil {
				return docText{path, text}
			}
		}
		return docText{fmt.Sprintf("%s:%d", path, 1+bytes.Count(source[:node.Lines().At(0).Start], []byte("\n"))), text}
	}
	tree := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	eachNode(tree, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.Heading:
			p.addAnchor(wordsOf(n, source))
		case *ast.Link:
			p.links = append(p.links, at(n, string(n.Destination)))
		case *ast.Image:
			p.links = append(p.links, at(n, string(n.Destination)))
		case *ast.CodeSpan:
			p.spans = append(p.spans, at(n, strings.ReplaceAll(wordsOf(n, source), `\|`, "|")))
		case *ast.CodeBlock:
			p.examples = append(p.examples, docExample{at(n, string(n.Lines().Value(source))), indented})
		case *ast.FencedCodeBlock:
			example := docExample{docText: at(n, string(n.Lines().Value(source)))}
			if n.Info != nil {
				example.class = string(n.Info.Value(source))
			}
			p.examples = append(p.examples, example)
		}
	})
	return p
}

func eachNode(top ast.Node, visit func(ast.Node)) {
	visit(top)
	for child := top.FirstChild(); child != nil; child = child.NextSibling() {
		eachNode(child, visit)
	}
}

func wordsOf(top ast.Node, source []byte) (words string) {
	eachNode(top, func(node ast.Node) {
		if piece, ok := node.(*ast.Text); ok {
			words += string(piece.Value(source))
		}
	})
	return words
}

// addAnchor names a heading as GitHub does.
func (p *docPage) addAnchor(heading string) {
	name := strings.Map(func(r rune) rune {
		switch {
		case r == ' ' || r == '-':
			return '-'
		case r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
	anchor := name
	for n := 1; p.anchors[anchor]; n++ {
		anchor = fmt.Sprintf("%s-%d", name, n)
	}
	p.anchors[anchor] = true
}
