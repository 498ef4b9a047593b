package pathkind

import (
	"path"
	"slices"
	"strings"
)

// A Kind is what a path in a project is. A greater one is guarded more closely.
type Kind uint8

// The kinds.
const (
	Ordinary Kind = iota
	// Steering files make an agent, git or an editor act later.
	Steering
	// GitControl is the steering files that stay shut when .git is opened.
	GitControl
	Secret
)

// A Match is the verdict on a path's name.
type Match struct {
	Kind Kind
	// Rule is the list entry or pattern that matched, for messages.
	Rule string
	// Inherited says that the rule matched a folder above the path.
	Inherited bool
	// Instructions says that it is steering only as a file of instructions for
	// agents, which runs nothing.
	Instructions bool
	// InDependency says that the path lies in a dependency folder. A steering
	// file there is let through if git ignores that folder. A secret file stays
	// secret whatever git says, because a command can edit .gitignore.
	InDependency bool
	// Content, if set, must hold as well. If it does not, the path is what
	// Otherwise says.
	Content ContentTest
}

// A Folder carries what the names above a path mean for it, so that a walk
// judges each name once.
type Folder struct {
	rel          string // folded, with a final slash; kept only if a pattern needs it
	rule         string
	kind         Kind
	dependency   dependency
	outside      bool
	exempt       bool
	git          bool
	sitePackages bool
}

// Top returns the project's own folder.
func (m *Matcher) Top() Folder { return Folder{} }

// Outside returns a folder that is not in the project, where patterns with a
// slash do not apply.
func (m *Matcher) Outside(dir string) Folder {
	return Folder{outside: true, sitePackages: isSitePackages(Fold(path.Base(dir)))}
}

// Classify judges a clean path that is relative to the project.
func (m *Matcher) Classify(rel string, isDir bool) Match {
	folder := m.Top()
	for {
		name, rest, more := strings.Cut(rel, "/")
		if !more {
			return m.Name(folder, name, isDir)
		}
		folder, rel = m.Enter(folder, name), rest
	}
}

// Name judges one name in a folder. The result does not refer to name's memory.
func (m *Matcher) Name(in Folder, name string, isDir bool) Match {
	name = Fold(name)
	match := m.steeringMatch(in, name, isDir)
	if secret := m.secretMatch(in, name, isDir); secret.Kind == Secret {
		match = secret
	}
	if match.Kind == Ordinary || match.Kind < in.kind {
		return in.Inherited()
	}
	return match
}

// Otherwise judges a file that has failed the content test which Name gave.
func (m *Matcher) Otherwise(in Folder, name string) Match {
	if pattern := m.steering.match(in, Fold(name)); pattern != "" && in.kind <= Steering && (in.dependency == notDependency || namesOnePlace(pattern)) {
		return Match{Kind: Steering, Rule: pattern}
	}
	return in.Inherited()
}

// Enter returns the folder called name that lies in another.
func (m *Matcher) Enter(in Folder, name string) Folder {
	folder := in
	match := m.Name(in, name, true)
	if match.Kind != Ordinary {
		folder.kind, folder.rule = match.Kind, match.Rule
	}
	name = Fold(name)
	if !in.outside && (m.secret.anchored || m.steering.anchored || m.exempt.anchored) {
		folder.rel = in.rel + name + "/"
	}
	folder.exempt = in.exempt || m.exempt.match(in, name) != ""
	folder.git = name == ".git" || in.git && match.Kind != GitControl
	folder.sitePackages = isSitePackages(name)
	folder.dependency = max(in.dependency, dependencyOf(name))
	return folder
}

// Inherited returns the verdict on a name in f that matches no rule itself.
func (f Folder) Inherited() Match {
	if f.kind == Ordinary {
		return Match{}
	}
	return Match{Kind: f.kind, Rule: f.rule, Inherited: true}
}

// As returns f as a folder of the given kind, for a verdict that names cannot
// give: it is a link's target, or lies in an ignored dependency folder.
func (f Folder) As(kind Kind, rule string) Folder {
	f.kind, f.rule = kind, rule
	f.git = f.git && kind != Ordinary
	return f
}

// AsRepository returns f as a folder that git would take for a repository.
func (f Folder) AsRepository() Folder {
	if f.kind == Ordinary {
		f = f.As(Steering, repositoryRule)
	}
	f.git = true
	return f
}

// InGit reports whether f is a git folder or lies in one.
func (f Folder) InGit() bool { return f.git }

// IsDependencyFolder reports whether a folder of this name holds installed packages.
func IsDependencyFolder(name string) bool { return dependencyOf(Fold(name)) != notDependency }

// RepositoryParts is the set of names in a folder by which git knows a
// repository. Content is left out of it, since that can change at any time.
type RepositoryParts uint8

const (
	partHead RepositoryParts = 1 << iota
	partObjects
	partRefs
	partCommondir
)

// RepositoryPart returns the part that name is, or 0.
func RepositoryPart(name string) RepositoryParts {
	for i, part := range [...]string{"HEAD", "objects", "refs", "commondir"} {
		if len(name) == len(part) && strings.EqualFold(name, part) {
			return 1 << i
		}
	}
	return 0
}

// Complete reports whether git would take the folder for a repository.
func (p RepositoryParts) Complete() bool {
	return p&partHead != 0 && (p&partCommondir != 0 || p&partObjects != 0 && p&partRefs != 0)
}

func (m *Matcher) steeringMatch(in Folder, name string, isDir bool) Match {
	inDependency := in.dependency != notDependency && in.kind == Ordinary
	switch {
	case in.git && isGitControl(name):
		return Match{Kind: GitControl, Rule: "git's " + name}
	case name == ".git" && !isDir:
		return Match{Kind: GitControl, Rule: ".git", InDependency: inDependency}
	}
	pattern := m.steering.match(in, name)
	switch {
	case namesOnePlace(pattern):
		return Match{Kind: Steering, Rule: pattern}
	case in.sitePackages && !isDir && strings.HasSuffix(name, ".pth"):
		return Match{Kind: Steering, Rule: pthRule, Content: runsCode}
	case !isDir && isSitePackages(name):
		// As a link it would bring in .pth files from a folder of any name.
		return Match{Kind: Steering, Rule: sitePackagesRule}
	case pattern != "":
		return Match{Kind: Steering, Rule: pattern, InDependency: inDependency}
	}
	if rule, instructions := steeringRule(name); rule != "" {
		return Match{Kind: Steering, Rule: rule, Instructions: instructions && !isDir && in.kind == Ordinary, InDependency: inDependency}
	}
	return Match{}
}

// namesOnePlace is true of a pattern that counts even among dependencies.
func namesOnePlace(pattern string) bool {
	return strings.Contains(pattern, "/") && !strings.HasPrefix(pattern, "**/")
}

func (m *Matcher) secretMatch(in Folder, name string, isDir bool) Match {
	match := Match{Kind: Secret, Rule: m.secret.match(in, name)}
	switch {
	case namesOnePlace(match.Rule):
	case in.dependency == sureDependency:
		return Match{}
	case match.Rule != "":
	case !isDir:
		match.Rule, match.Content = secretFileRule(name)
	case slices.Contains(secretFolders, name):
		match.Rule = strings.Clone(name)
	}
	if match.Rule == "" || in.exempt || m.exempt.match(in, name) != "" {
		return Match{}
	}
	match.InDependency = in.dependency != notDependency
	return match
}
