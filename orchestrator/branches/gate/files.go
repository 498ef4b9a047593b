package gate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
)

// judge applies the rules that go by a change's name and kind.
func (s *scan) judge(c change) {
	if c.now.mode != modeNone {
		s.noteUnsafe(c.path, s.whyUnsafe(c))
	}
	now := c.now.file()
	if now.mode == modeNone && slices.ContainsFunc(c.before, func(v version) bool { return v.file().mode == modeNone }) {
		return
	}
	// What the project's commit has at that path is no change for the person.
	noteVersion := func(rule rule, detail string) {
		if now != s.fileAt(s.base, c.path) {
			s.noteVersion(rule, c.path, detail, now)
		}
	}
	if match := s.kindOf(c.in.kind, c.name, now, c.before[0].file()); match.Kind == pathkind.Secret && s.holdsStandIn(now) && !s.holdsStandIn(s.fileAt(s.base, c.path)) {
		noteVersion(standIn, "")
	} else if match.Kind == pathkind.Secret {
		noteVersion(secretFile, match.Rule)
	} else if match.Kind != pathkind.Ordinary {
		noteVersion(steeringFile, match.Rule)
	} else if why := cmp.Or(s.leadTo(c.path), s.waypoints[alike(c.path)], s.whySteersGit(c), whyAlias(c.path)); why != "" {
		noteVersion(steeringFile, why)
	}
	switch {
	case now.mode == modeLink:
		if why := s.follow(c.in.root, c.path).danger; why != "" {
			noteVersion(outsideLink, why)
		}
	case now.mode == modeSubmodule && s.fileAt(s.base, c.path).mode != modeSubmodule:
		noteVersion(submodule, "it is a new submodule")
	case now.isPlain() && isGitmodules(c.name) && s.movesSubmodule(c.path, now):
		noteVersion(submodule, "it changes where a submodule comes from, or how")
	}
}

func (s *scan) holdsStandIn(v version) bool {
	if !v.isPlain() {
		return false
	}
	text, _ := s.contentOf(v, pathkind.MaxContent)
	return dotenv.HoldsStandIn([]byte(text))
}

// kindOf judges a file by its name and, where that leaves a doubt, by what these versions hold.
func (s *scan) kindOf(in pathkind.Folder, name string, versions ...version) pathkind.Match {
	name = onWindows(name)
	match := s.Matcher.Name(in, name, false)
	if match.Content == nil || slices.ContainsFunc(versions, func(v version) bool {
		if !v.isPlain() {
			return v.mode != modeNone
		}
		text, _ := s.contentOf(v, pathkind.MaxContent)
		return match.Content([]byte(text))
	}) {
		return match
	}
	return s.Matcher.Otherwise(in, name)
}

// movesSubmodule reports whether a .gitmodules says anything that the project's does not. A doubt is a yes.
func (s *scan) movesSubmodule(path string, now version) bool {
	const mostRead = 100 // since each takes a git of its own
	if s.modulesRead++; s.modulesRead > mostRead {
		return true
	}
	settings, sound := s.submoduleSettings(now)
	before, _ := s.submoduleSettings(s.fileAt(s.base, path))
	for name, values := range settings {
		if !slices.Equal(values, before[name]) {
			return true
		}
	}
	return !sound
}

// submoduleSettings leaves out those that choose no source and run nothing.
func (s *scan) submoduleSettings(v version) (settings map[string][]string, sound bool) {
	if !v.isPlain() {
		return nil, false
	}
	if _, whole := s.read(v.hex(), "blob", pathkind.MaxContent); !whole {
		return nil, false
	}
	list, err := s.Repo.Output(s.ctx, "", "config", "--no-includes", "--null", "--list", "--blob", v.hex())
	settings = map[string][]string{}
	for setting := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == 0 }) {
		name, value, _ := strings.Cut(setting, "\n")
		if key := name[strings.LastIndexByte(name, '.')+1:]; key != "branch" && key != "shallow" && key != "ignore" {
			settings[name] = append(settings[name], value)
		}
	}
	return settings, err == nil
}
