package operands

import (
	"path"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly/usage"
)

// addDownloads adds the files that curl and wget name after their addresses.
func (l *list) addDownloads(in *usage.Invocation) {
	if in.Name == "curl" && in.HasOption("-O", "--remote-name", "--remote-name-all") ||
		in.Name == "wget" && !in.HasOption("-O", "--output-document", "--spider") {
		for _, operand := range in.Operands {
			address, _, _ := strings.Cut(operand.Text, "?")
			if _, rest, _ := strings.Cut(address, "://"); strings.Contains(rest, "/") {
				l.add(argv.Word{Text: rest[strings.LastIndexByte(rest, '/')+1:]}, Write)
			}
		}
	}
}

// addPatched adds the files that a unified diff in the line's own text changes.
func (l *list) addPatched(in *usage.Invocation, stdin *argv.Word) {
	if stdin == nil || in.Name != "git apply" && in.Name != "patch" || in.Given.Has(usage.Spares) {
		return
	}
	var previous string
	for line := range strings.Lines(stdin.Text) {
		if strings.HasPrefix(previous, "--- ") && strings.HasPrefix(line, "+++ ") {
			for _, header := range []string{previous, line} {
				name, _, _ := strings.Cut(strings.TrimSpace(header[len("+++ "):]), "\t")
				if name != "/dev/null" {
					l.add(argv.Word{Text: strings.TrimPrefix(strings.TrimPrefix(name, "a/"), "b/")}, Write)
				}
			}
		}
		previous = line
	}
}

// addCopies adds where a copy, move or link goes, and the names that it makes
// there. It leaves only the sources as operands.
func (l *list) addCopies(in *usage.Invocation) {
	if !in.Program.Has(usage.Copies) || len(in.Operands) == 0 || in.Name == "install" && in.Given.Has(usage.Edits) {
		return
	}
	remote := in.Name == "rsync" || in.Name == "scp"
	folder, mayBeFile := argv.Word{Text: "."}, false
	target := slices.IndexFunc(in.Values, func(value usage.Arg) bool { return value.Option == "-t" || value.Option == "--target-directory" })
	switch last := len(in.Operands) - 1; {
	case target >= 0:
		folder = in.Values[target].Word
	case last > 0:
		folder, in.Operands = in.Operands[last].Word, in.Operands[:last]
		if remote && strings.Contains(folder.Text, ":") {
			return
		}
		l.add(folder, Write)
		several := last > 1 || in.Operands[0].Glob != "" || in.Operands[0].Splits
		mayBeFile = !several && !strings.HasSuffix(folder.Text, "/") && folder.Text != "."
		if mayBeFile && !mayBeFolder(folder.Text) || !remote && in.HasOption("-T", "--no-target-directory") {
			return
		}
	case in.Name != "ln":
		return
	}
	folder = affordable(folder, len(in.Operands))
	keepsParents := in.HasOption("--parents")
	for _, source := range in.Operands {
		name := source.Word
		if _, there, ok := strings.Cut(name.Text, ":"); ok && remote {
			name = argv.Word{Text: there}
		}
		onlyContents := in.Name == "rsync" && strings.HasSuffix(name.Text, "/")
		if !keepsParents {
			name = base(name)
		}
		if !onlyContents && name.Text != "." && name.Text != ".." {
			*l = append(*l, Operand{Path: join(folder, name), Use: Write, IfInFolder: mayBeFile})
		}
	}
}

// mayBeFolder guesses from the name: that of a file mostly has an extension.
func mayBeFolder(name string) bool {
	_, last := path.Split(name)
	return !strings.Contains(strings.TrimLeft(last, "."), ".") || strings.HasSuffix(last, ".d")
}
