package mounts

import (
	"io"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/internal/sockets"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// examine decides what one name is. It calls stat only for a name that needs
// an entry, and keeps no reference to name. A folder in the result is not yet listed.
func (s *scanner) examine(in *folder, rules folderRules, name string, inode uint64, fileType uint32, stat func() (nofollow.Info, error)) finding {
	if fileType == 0 {
		info, err := stat()
		if err != nil {
			return finding{}
		}
		inode, fileType = info.ID.Inode, info.Type()
	}
	isDir := fileType == unix.S_IFDIR
	r, hasRule := rules.at(name)
	if in.isPastDepth() && !hasRule {
		return finding{}
	}
	match := s.matchName(in, name, isDir)
	isPlain := fileType == unix.S_IFREG && s.inodes[inode] == nil || fileType == unix.S_IFLNK || isDir
	isReflogs := isDir && in.gitData && (name == "logs" || name == "reftable")
	var e *entry
	if match.Kind != pathkind.Ordinary || hasRule || !isPlain || isReflogs {
		info, err := stat()
		if err != nil || info.IsDir() != isDir {
			return finding{} // it was just removed or replaced, and an event will follow
		}
		e = &entry{tree: s.tree, path: in.child(name), Info: info}
		if indexed := s.describe(e, in, name, match, r); isReflogs {
			s.examineReflogs(e)
		} else if !indexed {
			e = nil
		}
	}
	if !isDir {
		return finding{entry: e}
	}
	return s.enter(in, name, e, stat)
}

// matchName is the matcher's verdict, less what does not apply here.
func (s *scanner) matchName(in *folder, name string, isDir bool) pathkind.Match {
	match := s.matcher.Name(in.scope, name, isDir)
	switch {
	case match.Kind == pathkind.Ordinary, match.Kind == pathkind.Secret:
	case s.tree.role < gitRole && (match.Kind != pathkind.GitControl || !isGitConfig(name)):
		return pathkind.Match{} // all here is read-only anyway
	case match.InDependency && in.dependency.isIgnored(s.ignores):
		return pathkind.Match{}
	}
	return match
}

// describe fills in why e is protected, and reports whether it belongs in the index.
func (s *scanner) describe(e *entry, in *folder, name string, match pathkind.Match, r rule) bool {
	writable := s.tree.role >= gitRole
	if match.Content != nil && (writable || !e.IsLink()) {
		e.byContent = true
		if !s.contentMatches(e, match) {
			if match = s.matcher.Otherwise(in.scope, name); !writable && match.Kind != pathkind.Secret {
				match = pathkind.Match{}
			}
		}
	} else if match.Content != nil {
		return false // a lent folder of certificates is full of such links
	}
	e.kind, e.rule, e.inherited = kind(match.Kind), match.Rule, match.Inherited
	e.namedSecret = e.kind == secret
	e.installed = e.kind == secret && match.InDependency && in.dependency.isIgnored(s.ignores)
	if e.inherited {
		e.derived, e.origin = in.derived, in.origin
	}
	e.gitConfig = e.IsRegular() && (r.gitConfig || in.scope.InGit() && isGitConfig(name))

	if r.passage && e.IsLink() && r.kind == candidate {
		r.kind = steering
	}
	byName := e.kind != candidate && !e.inherited
	raise := func(k kind, rule, origin string) {
		if k > e.kind || k == e.kind && k != candidate && e.inherited {
			e.kind, e.rule, e.origin, e.derived, e.inherited = k, rule, origin, !byName, false
		}
	}
	if writable || r.kind >= secret || r.gitConfig {
		raise(r.kind, r.name, r.origin)
	}
	if first := s.inodes[e.ID.Inode]; first != nil && first.ID == e.ID && e.Links > 1 && first.path != e.path && first.kind > e.kind &&
		(writable || first.kind == secret) {
		e.alias = e.kind == candidate || e.inherited
		raise(first.kind, "another name of "+s.display(first.path), first.path)
	}
	switch {
	case e.kind == blocked:
	case e.Type() == unix.S_IFIFO && (e.kind == candidate || e.inherited):
		e.kind, e.rule, e.inherited, e.derived = pipe, "a named pipe of the host", false, false
	case e.Type() == unix.S_IFSOCK && (e.kind == candidate || e.inherited) && sockets.Live(e.path):
		e.kind, e.rule, e.inherited, e.derived = socket, "a socket of the host", false, false
	}
	return e.kind != candidate || e.byContent
}

// contentMatches reads a file, and watches the file itself, since a write
// through another hard link raises no event in this folder.
func (s *scanner) contentMatches(e *entry, match pathkind.Match) bool {
	path := e.path
	if q := s.asking; q != nil && q.path == path && (q.written || q.missing) {
		return !q.written || match.Content(q.content[:min(len(q.content), pathkind.MaxContent)])
	}
	if e.IsLink() {
		if match.Kind != pathkind.Secret {
			return true
		}
		// Nothing outside is read on a link's word.
		if path = nofollow.Trace(path).Target; !pathkind.Within(path, s.tree.root) {
			return false
		}
	}
	file, err := nofollow.OpenFile(unix.AT_FDCWD, path)
	if err != nil {
		return !nofollow.Gone(err)
	}
	defer file.Close()
	e.wd = s.watch(int(file.Fd()), fileEvents)
	content, err := io.ReadAll(io.LimitReader(file, pathkind.MaxContent))
	return err != nil || match.Content(content)
}

// enter returns the finding for a folder, whose own entry is e or nil.
func (s *scanner) enter(in *folder, name string, e *entry, stat func() (nofollow.Info, error)) finding {
	path := in.child(name)
	switch {
	case path == s.project:
		return finding{} // it has a tree of its own
	case e != nil && e.kind == blocked, in.gitData && isGitData(name):
		return finding{entry: e}
	case len(path) > maxFolderPath:
		info, err := stat()
		if err != nil {
			return finding{}
		}
		return finding{entry: &entry{tree: s.tree, path: path, Info: info, kind: tooDeep, rule: "a folder nested too deeply to be checked"}}
	}
	f := &folder{tree: s.tree, path: path, scope: s.matcher.Enter(in.scope, name), depth: in.depth + 1, dependency: in.dependency}
	if f.isPastDepth() && s.rules[pathkind.Fold(path)] == nil {
		return finding{entry: e}
	}
	if e != nil {
		f.scope, f.derived, f.origin = f.scope.As(pathkind.Kind(e.kind), e.rule), e.derived, e.origin
	} else if s.tree.role >= gitRole {
		f.scope = f.scope.As(pathkind.Ordinary, "")
	}
	if pathkind.IsDependencyFolder(name) {
		f.dependency = &dependency{path: path, outer: in.dependency}
	}
	return finding{e, f}
}
