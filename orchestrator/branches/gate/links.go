package gate

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// maxHops is how many links Linux follows.
const maxHops = 40

// linksOf lists those in a commit of the project's. Git is quicker at a whole tree, and this one is not hostile.
func (s *scan) linksOf(commit string) (paths []string) {
	listing, printed := io.Pipe()
	defer listing.Close()
	go func() {
		printed.CloseWithError(s.Repo.Stream(s.ctx, nil, printed, "ls-tree", "-r", "-z", "--full-tree", commit))
	}()
	for lines := bufio.NewReader(listing); ; {
		line, err := lines.ReadString(0)
		if err == io.EOF {
			return paths
		} else if err != nil {
			s.fail(fmt.Errorf("list the project's links: %w", err))
			return nil
		}
		if _, path, _ := strings.Cut(line[:len(line)-1], "\t"); strings.HasPrefix(line, "120000 ") {
			paths = append(paths, path)
		}
	}
}

// A route is where a path leads in a tree.
type route struct {
	// places are the links on the way, and then the end, unless that is outside.
	places []string
	// danger says why a link should not lead there, or is "".
	danger string
}

// A step is a folder, or what is taken for one, on a route.
type step struct {
	path string
	kind pathkind.Folder
	tree *tree
}

// linkAt returns the text of the link that a tree has at a path, or else of an untracked one on the person's disk.
func (s *scan) linkAt(path string, v version) (target string, isLink bool) {
	if v.mode == modeLink {
		target, _ = s.read(v.hex(), "blob", maxPathBytes+1)
		target, _, _ = strings.Cut(target, "\x00")
		return target, true
	} else if v.mode != modeNone || s.Project == "" {
		return "", false
	}
	target, err := os.Readlink(s.Project + "/" + path)
	return target, err == nil && s.fileAt(s.base, path).mode != modeLink
}

// follow resolves a path as the kernel would. What is neither in the tree nor a link on the disk is taken for a folder.
func (s *scan) follow(root *tree, path string) (r route) {
	steps := []step{{"", s.Matcher.Top(), root}}
	for rest := path; rest != "" && !s.failed(); {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		in := steps[len(steps)-1]
		s.spend(0, len(in.path)+len(name)+1)
		switch {
		case name == "" || name == ".":
			continue
		case name == ".." && len(steps) == 1:
			return route{r.places, "it leads outside the project"}
		case name == "..":
			steps = steps[:len(steps)-1]
			continue
		case isDotGit(name):
			return route{r.places, "it leads into .git"}
		}
		e := s.findAlike(in.tree, name)
		here := in.path + e.name
		target, isLink := s.linkAt(here, e.version)
		if here != path && (isLink || strings.Trim(rest, "/") == "") && s.isSecret(in.kind, e) {
			r.danger = "it leads to the secret file " + here
		}
		if !isLink {
			steps = append(steps, step{here + "/", s.Matcher.Enter(in.kind, onWindows(e.name)), s.folder(e.version)})
			continue
		}
		switch r.places = append(r.places, here); {
		case len(r.places) > maxHops || len(target) > maxPathBytes:
			return route{r.places, "it leads in a circle, or too far to follow"}
		case strings.HasPrefix(target, "/"):
			return route{r.places, "it leads outside the project"}
		}
		rest = target + "/" + rest
	}
	r.places = append(r.places, strings.TrimSuffix(steps[len(steps)-1].path, "/"))
	return r
}

// isSecret judges what the tree lacks by its name alone, as a file and as a folder.
func (s *scan) isSecret(in pathkind.Folder, e entry) bool {
	is := func(isDir bool) bool { return s.Matcher.Name(in, onWindows(e.name), isDir).Kind == pathkind.Secret }
	if e.isPlain() {
		return s.kindOf(in, e.name, e.version).Kind == pathkind.Secret
	}
	return is(true) || e.mode != modeFolder && is(false)
}

// judgeLinks looks at those that the work may not have touched: they can lead to what it changes, or lead elsewhere now.
func (s *scan) judgeLinks(inBase []string, inTip map[string]bool) {
	tipLinks := slices.Sorted(maps.Keys(inTip))
	s.findLeads(s.base, inBase)
	s.findLeads(s.tip, tipLinks)
	s.renew()
	for _, path := range tipLinks {
		now := s.fileAt(s.tip, path)
		if r := s.follow(s.tip, path); r.danger != "" && now == s.fileAt(s.base, path) && !slices.Equal(r.places, s.follow(s.base, path).places) {
			s.noteVersion(outsideLink, path, "with the other changes "+r.danger, now)
		}
	}
}

// findLeads notes where the hooks' folder and protected links lead, and so on for the links in there.
func (s *scan) findLeads(root *tree, links []string) {
	s.renew()
	add := func(path, why string) {
		for _, place := range s.follow(root, path).places {
			// Not all that a link on the way leads to is steering.
			into := s.leads
			if s.fileAt(root, place).mode == modeLink {
				into = s.waypoints
			}
			into[alike(place)] = cmp.Or(into[alike(place)], why)
		}
	}
	if s.HooksPath != "" && !strings.HasPrefix(s.HooksPath, "/") {
		add(s.HooksPath, "core.hooksPath")
	}
	links = slices.Clone(links)
	for before := -1; len(links) != before && !s.failed(); {
		before = len(links)
		links = slices.DeleteFunc(links, func(path string) bool {
			s.spend(0, len(path))
			protected := s.isProtected(root, path) || s.leadTo(path) != ""
			if protected {
				add(path, "the link "+path+" leads to it")
			}
			return protected
		})
	}
}

// askProject notes a change that steers by something which no commit shows.
func (s *scan) askProject(c change) {
	if s.Steers == nil || s.Matcher.Name(c.in.kind, onWindows(c.name), false).Kind != pathkind.Ordinary {
		return
	}
	if rule, err := s.Steers(c.path); err != nil {
		s.fail(err)
	} else if rule != "" {
		s.leads[alike(c.path)] = rule
	}
}

// isProtected reports whether a link stands in the place of a steering or secret file.
func (s *scan) isProtected(t *tree, path string) bool {
	for in := s.Matcher.Top(); ; {
		if t.parts.Complete() {
			in = in.AsRepository()
		}
		name, rest, more := strings.Cut(path, "/")
		if !more {
			// Under a name such as cert.pem there is mostly nothing secret.
			match := s.Matcher.Name(in, onWindows(name), false)
			if match.Kind == pathkind.Secret && match.Content != nil {
				match = s.Matcher.Otherwise(in, onWindows(name))
			}
			return match.Kind != pathkind.Ordinary
		}
		in, t, path = s.Matcher.Enter(in, onWindows(name)), s.folder(t.find(name)), rest
	}
}

// leadTo says what makes path, or a folder above it, steering. It is "" if nothing does.
func (s *scan) leadTo(path string) string {
	if len(s.leads) == 0 {
		return ""
	}
	for path = alike(path); ; path = path[:max(strings.LastIndexByte(path, '/'), 0)] {
		if why := s.leads[path]; why != "" || path == "" {
			return why
		}
	}
}
