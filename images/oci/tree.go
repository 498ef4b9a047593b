package oci

import (
	"path"
	"strings"
)

// A node is a file in the merged layers.
type node struct {
	*entry
	layer, number int              // where a regular file's content is
	children      map[string]*node // of a folder
}

// A tree merges layers in memory.
type tree struct {
	root   *node
	budget *budget
}

func newTree(b *budget) *tree { return &tree{root: impliedFolder(), budget: b} }

// impliedFolder is one that has no entry of its own.
func impliedFolder() *node {
	return &node{entry: &entry{Kind: kindFolder, Mode: 0o755}, children: map[string]*node{}}
}

// apply puts a layer on top.
func (t *tree) apply(layer int, entries []entry) error {
	// Whiteouts hide only what is below, wherever they are in the archive. As in an overlay mount, they follow no link.
	for _, e := range entries {
		switch e.Kind {
		case kindOpaque:
			clear(t.childrenAt(e.Path))
		case kindWhiteout:
			delete(t.childrenAt(path.Dir(e.Path)), path.Base(e.Path))
		}
	}
	for i := range entries {
		if e := &entries[i]; e.Kind != kindOpaque && e.Kind != kindWhiteout && e.Path != "." {
			if err := t.add(&node{entry: e, layer: layer, number: i}); err != nil {
				return err
			}
		}
	}
	return nil
}

// childrenAt is nil unless dir leads through folders alone.
func (t *tree) childrenAt(dir string) map[string]*node {
	at := t.root
	for name := range strings.SplitSeq(dir, "/") {
		if name == "." {
			continue
		}
		if at = at.children[name]; at == nil {
			return nil
		}
	}
	return at.children
}

func (t *tree) add(n *node) error {
	where := n.Path
	if err := t.budget.spendEntry(len(where)); err != nil {
		return err
	}
	if n.Kind == kindHardLink {
		from, err := t.folder(path.Dir(n.Target))
		if err != nil {
			return err
		}
		if n = from.children[path.Base(n.Target)]; n == nil || n.Kind == kindFolder {
			return unsafeEntry(where, "is a hard link to no file in the image")
		}
	}
	parent, err := t.folder(path.Dir(where))
	if err != nil {
		return err
	}
	name := path.Base(where)
	if n.Kind == kindFolder {
		if n.children = map[string]*node{}; parent.children[name] != nil && parent.children[name].Kind == kindFolder {
			n.children = parent.children[name].children
		}
	}
	return parent.put(name, n)
}

func (n *node) put(name string, child *node) error {
	if len(name) > maxNameBytes {
		return tooLarge("has a file name of more than %d bytes", maxNameBytes)
	}
	n.children[name] = child
	return nil
}

// folder returns the folder at dir, and makes those that are not there. It follows
// links as a process inside would, for which the root is its own parent.
func (t *tree) folder(dir string) (*node, error) {
	trail, links := []*node{t.root}, 0
	for rest := dir; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		at := trail[len(trail)-1]
		switch next := at.children[name]; {
		case name == "" || name == ".":
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
		case next != nil && next.Kind == kindSymlink:
			if links++; links > maxLinks {
				return nil, unsafeEntry(dir, "leads through a loop of links")
			}
			if rest = next.Target + "/" + rest; path.IsAbs(next.Target) {
				trail = trail[:1]
			}
			if err := t.budget.spendText(len(rest)); err != nil {
				return nil, err
			}
		case len(trail) > MaxDepth:
			return nil, tooLarge("has a path of more than %d folders", MaxDepth)
		case next != nil && next.Kind == kindFolder:
			trail = append(trail, next)
		default:
			next = impliedFolder()
			if err := t.budget.spendEntry(len(name)); err != nil {
				return nil, err
			}
			if err := at.put(strings.Clone(name), next); err != nil {
				return nil, err
			}
			trail = append(trail, next)
		}
	}
	return trail[len(trail)-1], nil
}
