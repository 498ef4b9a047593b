package merge

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// A scratch is a throwaway repository that stands in for the person's. It has
// their objects, attributes and line ends, but no filter, driver or hook.
type scratch struct {
	*store
	settings project.Settings
	// work is its work tree.
	work string
}

func (plan *Plan) openScratch(s *store) *scratch {
	p, quarantine := plan.project, plan.branch.Quarantine().Dir
	dir := filepath.Join(plan.branch.Dir, "scratch.git")
	settings, err := p.Settings(s.ctx)
	s.ok(cmp.Or(err, os.RemoveAll(dir)))
	config := fmt.Sprintf("[extensions]\nobjectFormat = %s\n[core]\nrepositoryFormatVersion = 1\nsafecrlf = false\nfileMode = %t\nsymlinks = %t\n",
		s.format(), settings.Bool("core.fileMode", true), settings.Bool("core.symlinks", true))
	if strings.EqualFold(settings.Get("core.autocrlf"), "input") {
		config += "autocrlf = input\n"
	} else if settings.Bool("core.autocrlf", false) {
		config += "autocrlf = true\n"
	}
	if strings.EqualFold(settings.Get("core.eol"), "crlf") {
		config += "eol = crlf\n"
	}
	for name, text := range map[string]string{
		"HEAD": "ref: refs/heads/none\n", "config": config, "refs/heads/.keep": "",
		"objects/info/alternates": strconv.Quote(quarantine+"/objects") + "\n" + strconv.Quote(p.CommonDir+"/objects") + "\n",
		"info/attributes":         lines(p.CommonDir + "/info/attributes"),
		"info/sparse-checkout":    lines(p.Dir + "/info/sparse-checkout"),
	} {
		file := filepath.Join(dir, name)
		s.ok(cmp.Or(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600)))
	}
	s.ok(cmp.Or(project.WriteList(dir+"/shallow", project.ReadList(quarantine+"/shallow")), os.Mkdir(dir+"/work", 0o700)))
	c := &scratch{openStore(s.ctx, plan.branch.Git.At(dir).With("GIT_WORK_TREE="+dir+"/work")), settings, dir + "/work"}
	c.err, c.hashName = cmp.Or(s.err, c.err), s.hashName
	return c
}

func lines(file string) string { return strings.Join(project.ReadList(file), "\n") + "\n" }

func (c *scratch) close() {
	c.store.close()
	_ = os.RemoveAll(c.repo.Dir) // failing that, the next one does
}

func (c *scratch) clearWork() { c.ok(cmp.Or(os.RemoveAll(c.work), os.Mkdir(c.work, 0o700))) }

func (c *scratch) index(name string) git.Repo {
	return c.repo.With("GIT_INDEX_FILE=" + filepath.Join(c.repo.Dir, name))
}

// git runs a command with an index, and the person's own file of attributes.
func (c *scratch) git(index, stdin string, args ...string) string {
	home := os.Getenv("HOME")
	file := cmp.Or(c.settings.Get("core.attributesFile"), cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config")+"/git/attributes")
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		file = filepath.Join(home, rest)
	}
	return c.run(c.index(index), stdin, append([]string{"-c", "core.attributesFile=" + file}, args...)...)
}

// put sets entries of an index. A zero one removes.
func (c *scratch) put(index string, entries map[string]entry) {
	var removed, added strings.Builder
	none := strings.Repeat("0", len(c.realTree("")))
	for _, path := range slices.Sorted(maps.Keys(entries)) {
		if e := entries[path]; e.exists() {
			fmt.Fprintf(&added, "%o %s\t%s\x00", e.Mode, e.ID, path)
		} else {
			fmt.Fprintf(&removed, "0 %s\t%s\x00", none, path)
		}
	}
	c.git(index, removed.String()+added.String(), "update-index", "--no-split-index", "-z", "--index-info")
}

func pathList(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	return strings.Join(paths, "\x00") + "\x00"
}

// filters returns the filter of each of the paths that has one, by the attributes in an index.
func (c *scratch) filters(index string, paths []string) map[string]string {
	filters := map[string]string{}
	for found := records(c.git(index, pathList(paths), "check-attr", "--cached", "-z", "--stdin", "filter")); len(found) >= 3; found = found[3:] {
		if name := found[2]; name != "unspecified" && name != "unset" && name != "set" {
			filters[found[0]] = name
		}
	}
	return filters
}

// filtered finds the changes to files under a filter other than LFS. A commit holds what
// such a filter gives out, as git-crypt's cipher text, and the agent's git did not run it.
func (plan *Plan) filtered(s *store) []wire.Finding {
	changed, attributeFiles := map[string]bool{}, map[string]bool{}
	for _, commit := range s.history(plan.Result, plan.Onto) {
		parent := ""
		if len(commit.parents) > 0 {
			parent = s.treeOf(commit.parents[0])
		}
		for _, c := range s.diff(parent, commit.tree) {
			// A merge commit also differs by what it takes from the target.
			if !changed[c.path] && (len(commit.parents) < 2 || c.new != s.at(s.treeOf(commit.parents[1]), c.path)) {
				changed[c.path] = true
				for dir := path.Dir(c.path); !attributeFiles[path.Join(dir, ".gitattributes")]; dir = path.Dir(dir) {
					attributeFiles[path.Join(dir, ".gitattributes")] = true
				}
			}
		}
	}
	c := plan.openScratch(s)
	defer c.close()
	filters := map[string]string{}
	var last map[string]entry
	for _, commit := range []string{plan.Onto, cmp.Or(plan.branch.Base, plan.Onto), plan.Result} {
		attributes, treeID := map[string]entry{}, s.treeOf(commit)
		for file := range attributeFiles {
			attributes[file] = s.at(treeID, file)
		}
		if last != nil && maps.Equal(attributes, last) {
			continue
		}
		last = attributes
		c.put("attributes", attributes)
		for path, name := range c.filters("attributes", slices.Collect(maps.Keys(changed))) {
			if name != "lfs" {
				filters[path] = name
			}
		}
	}
	s.ok(c.err)
	var findings []wire.Finding
	for _, path := range slices.Sorted(maps.Keys(filters)) {
		findings = append(findings, blocked(RuleFilter, path, fmt.Sprintf("%s is under the git filter %.40q, which koloni does not run", path, filters[path]),
			"Have the agent take the file out of its commits, and change it yourself"))
	}
	return findings
}

// parents returns the folders above a relative path, outermost first.
func parents(path string) []string {
	var dirs []string
	for i, c := range []byte(path) {
		if c == '/' {
			dirs = append(dirs, path[:i])
		}
	}
	return dirs
}

// An indexed is an entry of an index, with the letter that git ls-files -v gives it.
type indexed struct {
	entry
	tag      byte
	unmerged bool
}

func (i indexed) skipped() bool { return i.tag == 'S' || i.tag == 's' }
func (i indexed) assumed() bool { return i.tag >= 'a' }

func listIndex(s *store, repo git.Repo) map[string]indexed {
	entries := map[string]indexed{}
	for _, record := range records(s.run(repo, "", "ls-files", "-z", "-v", "--stage", "--full-name")) {
		head, path, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(head); len(fields) == 4 {
			mode, err := strconv.ParseUint(fields[1], 8, 32)
			s.ok(err)
			entries[path] = indexed{entry{uint32(mode), fields[2]}, fields[0][0], fields[3] != "0"}
		}
	}
	return entries
}

// outsideSparse returns those of the paths that the person's sparse checkout leaves out.
func (c *scratch) outsideSparse(paths []string) map[string]indexed {
	if len(paths) == 0 || !c.settings.Bool("core.sparseCheckout", false) {
		return nil
	}
	empty, files := entry{modeFile, c.write("blob", nil)}, map[string]entry{}
	for _, path := range paths {
		files[path] = empty
	}
	c.clearWork()
	c.git("sparse", "", "-c", "core.sparseCheckout=true", "-c", fmt.Sprint("core.sparseCheckoutCone=", c.settings.Bool("core.sparseCheckoutCone", false)),
		"read-tree", "-m", "-u", c.edit("", files))
	entries := listIndex(c.store, c.index("sparse"))
	maps.DeleteFunc(entries, func(_ string, i indexed) bool { return !i.skipped() })
	return entries
}

// lfsStore is the project's folder of LFS objects.
func (c *scratch) lfsStore(p project.Repo) string {
	return p.LFSStore(c.settings.Get("lfs.storage"))
}
