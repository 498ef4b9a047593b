package reader

import (
	"path"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// A folder is one that the shell has left, on top of those that it left before.
type folder struct {
	dir   string
	below *folder
}

// changeFolder follows cd, pushd and popd, and takes them to succeed.
func (r *reader) changeFolder(call argv.Call) {
	options, operands := argv.Syntax{InOrder: true}.Split(call.Args())
	name, from, to := call.Program(), r.dir, argv.Hole
	_, searches := r.lookup("CDPATH")
	searches = searches || slices.ContainsFunc(call.Env, func(a argv.Assignment) bool { return a.Name == "CDPATH" || a.Name == "HOME" })
	switch {
	case len(operands) > 1, searches, name != "cd" && (len(options) > 0 || len(operands) == 1 && strings.HasPrefix(operands[0].Text, "+")):
		r.pushed = nil
	case name == "popd":
		if r.pushed != nil {
			to, r.pushed = r.pushed.dir, r.pushed.below
		}
	case len(operands) == 0 && name == "pushd":
		r.pushed = nil
	case len(operands) == 0:
		to = r.within(from, settle(r.value("HOME")))
	default:
		if operands[0].Text != "-" {
			to = r.within(from, operands[0])
		} else if r.previous != nil {
			to = r.previous.dir
		}
		if name == "pushd" {
			r.pushed = &folder{from, r.pushed}
		}
	}
	r.dir, r.previous = to, &folder{dir: from}
	r.drop(func(v *variable) bool { return strings.Contains(v.value.Text, hereMark) })
	r.set("PWD", argv.Word{Text: hereMark})
}

// within returns the folder that target names when seen from dir.
func (r *reader) within(dir string, target argv.Word) string {
	text := target.Text
	if target.Glob != "" || !r.afford(len(dir)) {
		return argv.Hole
	}
	if dir != "" && strings.IndexAny(text, "/~"+argv.Hole) != 0 {
		text = dir + "/" + text
	}
	// A ".." must not cancel a Hole or the home folder.
	switch {
	case strings.Contains(text, argv.Hole):
		return text
	case strings.HasPrefix(text, "~"):
		return strings.TrimSuffix("~/"+path.Clean("."+text[1:]), "/.")
	}
	if text = path.Clean(text); text == "." {
		return ""
	}
	return guardTilde(text)
}
