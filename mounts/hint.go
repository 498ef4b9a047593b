package mounts

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

const (
	// hintLines is how many of the last lines of output are searched.
	hintLines = 60
	// nearLines is how far from a file's name its error may stand.
	nearLines = 3
)

// Hint is the Plan's Hint for a command that has ended. It also knows what was
// hidden or held meanwhile.
func (w *Watch) Hint(cwd string, outputTail []byte) string {
	p := &Plan{project: w.plan.project, scope: w.plan.scope, pins: w.plan.pins}
	p.covers = slices.SortedFunc(maps.Values(w.mounted), func(a, b cover) int { return comparePaths(a.path, b.path) })
	at := slices.IndexFunc(w.held, func(file wire.HeldFile) bool { return filepath.Base(file.Path) == ".git" })
	if at < 0 {
		return p.Hint(cwd, outputTail)
	}
	// Git has gone on to the repository above, which is not the one to open.
	p.covers = slices.DeleteFunc(p.covers, func(c cover) bool {
		r, _ := p.rootOf(c.path)
		return r.role == gitRole || strings.Contains(c.path+"/", "/.git/")
	})
	return cmp.Or(p.Hint(cwd, outputTail), fmt.Sprintf("%q was held because it is a new repository. Run git init or git clone on the host.", w.held[at].Path))
}

// Hint explains a failed command whose output names a protected path with an
// error, or returns "". cwd is the folder where the command started.
func (p *Plan) Hint(cwd string, outputTail []byte) string {
	lines := strings.Split(string(outputTail), "\n")
	lines = lines[max(0, len(lines)-hintLines):]
	for _, line := range slices.Backward(lines) {
		if p.clone != "" && (saysMissing(line) || says(line, "not found")) {
			if c, ok := p.named(cwd, line, p.isLeftOut); ok {
				path := strconv.Quote(pathkind.Relative(p.project, c.path))
				return fmt.Sprintf("%s was left out of this branch because it is a secret file (rule: %s). To use it, run again with --read %s. For a .env file, koloni dotenv can give commands a stand-in.", path, c.rule, path)
			}
		}
		busy := says(line, "resource busy", "ebusy")
		unwritable := says(line, "read-only file", "erofs", "could not lock", "cross-device", "exdev")
		if p.mode == ReadOnly && (busy || unwritable) {
			continue // no grant would help
		}
		gitCannotAdd := says(line, "can only add regular files", "unsupported file type")
		if !saysDenied(line) && !gitCannotAdd && !busy && !unwritable || saysMissing(line) {
			continue
		}
		if c, ok := p.named(cwd, line, func(c cover) bool { return !p.isLeftOut(c) && (c.view == hidden || busy || unwritable) }); ok {
			if c.kind == secret && c.view == hidden && gitCannotAdd {
				return p.explainToGit(c)
			}
			return p.explain(c)
		}
		if busy {
			if hint := p.explainPin(cwd, line); hint != "" {
				return hint
			}
		}
	}
	for i, line := range slices.Backward(lines) {
		if !failedToRead(lines, i) {
			continue
		}
		// A bare name says too little of a file elsewhere: koloni's own messages hold that of its binary.
		meant := func(c cover) bool {
			return c.view == hidden && (c.kind == secret || pathkind.Within(c.path, p.project) || strings.Contains(line, "/"+filepath.Base(c.path)))
		}
		if c, ok := p.named(cwd, line, meant); ok {
			return p.explain(c)
		}
	}
	return ""
}

func says(line string, words ...string) bool {
	line = strings.ToLower(line)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) })
}

func saysDenied(line string) bool {
	return says(line, "permission denied", "permissionerror", "eacces", "access denied", "accessdenied")
}

func saysMissing(line string) bool { return says(line, "no such file", "enoent") }

// failedToRead is true of a line that tells of a failure without its cause, or
// has the cause nearby. A name alone is only part of a listing.
func failedToRead(lines []string, i int) bool {
	if len(strings.Fields(lines[i])) < 2 || saysMissing(lines[i]) {
		return false
	}
	return says(lines[i], "cannot", "can't", "could not", "couldn't", "unable to", "failed to", "unreadable", "not readable") ||
		slices.ContainsFunc(lines[max(0, i-nearLines):min(len(lines), i+nearLines+1)], func(near string) bool {
			return saysDenied(near) && !strings.Contains(near, "/") // that would be another file's
		})
}

// named returns the protection that line mentions in the most detail.
func (p *Plan) named(cwd, line string, applies func(cover) bool) (best cover, found bool) {
	top := 0
	for _, c := range p.covers {
		if c.view == writable || c.path == p.project && c.serial == 0 || c.forGit && filepath.Base(c.path) == "index" || !applies(c) {
			continue
		}
		if score := p.mention(cwd, line, c.path, true); score > top {
			best, top = c, score
		}
	}
	return best, top > 0
}

// mention scores how fully line spells path, or returns 0.
func (p *Plan) mention(cwd, line, path string, orBelow bool) int {
	name := filepath.Base(path)
	if !strings.Contains(line, name) {
		return 0
	}
	fromCwd, _ := filepath.Rel(cwd, path)
	// The last two are for a command that has changed its folder.
	spellings := []string{path, fromCwd, "./" + fromCwd, pathkind.Relative(p.project, path), name}
	for i, spelling := range spellings {
		if containsPath(line, spelling, orBelow) {
			return len(spellings)*(len(spelling)+1) - i
		}
	}
	return 0
}

func containsPath(line, path string, orBelow bool) bool {
	inPath := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("._-/", r) }
	for start := 0; path != ""; start++ {
		found := strings.Index(line[start:], path)
		if found < 0 {
			break
		}
		start += found
		before, after := line[:start], line[start+len(path):]
		if orBelow && strings.HasPrefix(after, "/") {
			after = ""
		}
		after = strings.TrimLeft(after, "./")
		if strings.TrimRightFunc(before, inPath) == before && strings.TrimLeftFunc(after, inPath) == after {
			return true
		}
	}
	return false
}

func (p *Plan) explain(c cover) string {
	path := strconv.Quote(pathkind.Relative(p.project, c.path))
	switch c.kind {
	case candidate:
		return fmt.Sprintf("%s is shown read-only. To change it, run again with --write %s.", path, path)
	case steering, control:
		if c.kind == control && pathkind.Fold(filepath.Base(c.path)) == ".git" {
			return fmt.Sprintf("%s is read-only because it tells git where a repository is, and no grant opens it. Change it on the host.", path)
		}
		if r, _ := p.rootOf(c.path); r.role == gitRole && r.root == c.path {
			return fmt.Sprintf(`%s is read-only because it is this project's git folder. To change it, run again with --write ".git".`, path)
		}
		return fmt.Sprintf("%s is read-only because it is a steering file (rule: %s). To change it, run again with --write %s.", path, c.rule, path)
	case secret:
		if p.inClone(c.path) && c.view != hidden {
			return fmt.Sprintf("%s is the person's secret file or its stand-in, and is read-only. To give this branch a file of its own there, run again with --write %s.", path, path)
		}
		if c.view == hidden && c.rule == reflogsRule {
			return fmt.Sprintf("%s is hidden because it is %s. To use it, run again with --read %s.", path, c.rule, path)
		}
		if c.view == cleaned {
			return fmt.Sprintf("%s is a read-only stand-in for a secret file. To change the real one, run again with --write %s.", path, path)
		}
		if c.dotenv {
			return fmt.Sprintf("%s is hidden because it is a secret file (rule: %s). Once its keys are marked with koloni dotenv, commands that cannot write .git see a stand-in. To use the real one, run again with --read %s or --write %s, or list it in the setting paths.exempt if it holds no secret.", path, c.rule, path, path)
		}
		if c.view != hidden {
			return fmt.Sprintf("%s is read-only because it is a secret file (rule: %s). To change it, run again with --write %s.", path, c.rule, path)
		}
		return fmt.Sprintf("%s is hidden because it is a secret file (rule: %s). To use it, run again with --read %s or --write %s, or list it in the setting paths.exempt if it holds no secret.", path, c.rule, path, path)
	case unlistable:
		return fmt.Sprintf("%s is hidden because koloni cannot list it to look for secret files. Make it readable on the host with chmod u+rx.", path)
	case tooDeep:
		return fmt.Sprintf("%s is hidden because it is %s. Move or delete it on the host.", path, c.rule)
	}
	return fmt.Sprintf("%s is hidden because it is %s, which no grant opens. Have the command use another path.", path, c.rule)
}

func (p *Plan) explainToGit(c cover) string {
	rel := pathkind.Relative(p.project, c.path)
	return fmt.Sprintf("git cannot read %q, which is hidden because it is a secret file (rule: %s). Leave it out, as in git add -- . ':!%s' and git commit without -a. Or run again with --read %q, or list it in the setting paths.exempt if it holds no secret.",
		rel, c.rule, strings.ReplaceAll(strings.Trim(strconv.Quote(rel), `"`), "'", `'\''`), rel)
}

func (p *Plan) explainPin(cwd, line string) string {
	var pin string
	top := 0
	for _, dir := range slices.Sorted(maps.Keys(p.pins)) {
		if score := p.mention(cwd, line, dir, false); score > top {
			pin, top = dir, score
		}
	}
	for _, c := range p.covers {
		if pin != "" && c.view != writable && isBelow(c.path, pin) {
			inside := strconv.Quote(pathkind.Relative(p.project, c.path))
			return fmt.Sprintf("%q cannot be renamed or removed because it holds the protected path %s (rule: %s). Do that on the host, or run again with --write %s.", pathkind.Relative(p.project, pin), inside, c.rule, inside)
		}
	}
	return ""
}
