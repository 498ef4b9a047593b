package operands

import (
	"path"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly/usage"
)

// maxJoinedBytes bounds what repeating one folder before many names may take.
// Past it, a Hole stands for the folder, which is still reported by itself.
const maxJoinedBytes = 1 << 20

// within puts the paths below the folder that options such as git's -C name, and adds that folder.
func (l list) within(in *usage.Invocation) []Operand {
	var steps []string
	for _, value := range in.Values {
		if value.Role == usage.Folder {
			if isRooted(value.Text) {
				steps = steps[:0]
			}
			steps = append(steps, value.Text)
		}
	}
	folder := argv.Word{Text: strings.Join(steps, "/")}
	if folder.Text == "" {
		return l
	}
	// tar opens its archive before it changes folder.
	var archive string
	if at := slices.IndexFunc(in.Values, isArchive); at >= 0 && in.Name == "tar" {
		archive = in.Values[at].Text
	}
	downloads := in.Name == "curl" || in.Name == "wget" // their folder is only where they write
	prefix := affordable(folder, len(l))
	for i, operand := range l {
		if !isRooted(operand.Path.Text) && operand.Path.Text != archive && (!downloads || operand.Use == Write) {
			l[i].Path = join(prefix, operand.Path)
		}
	}
	if extracts(in) {
		return append(l, Operand{Path: folder, Use: Write})
	}
	return append(l, Operand{Path: folder, Use: Read})
}

func isRooted(name string) bool {
	return strings.HasPrefix(name, "/") || name == "~" || strings.HasPrefix(name, "~/")
}

func affordable(folder argv.Word, names int) argv.Word {
	if len(folder.Text)*names > maxJoinedBytes {
		return argv.Word{Text: argv.Hole}
	}
	return folder
}

func base(word argv.Word) argv.Word {
	if word.Text = path.Base(word.Text); word.Glob != "" {
		word.Glob = path.Base(word.Glob)
	}
	return word
}

// join does not clean the path, since a link may come before a "..".
func join(folder, name argv.Word) argv.Word {
	joined := argv.Word{Text: strings.TrimSuffix(folder.Text, "/") + "/" + name.Text, Splits: folder.Splits || name.Splits}
	if folder.Glob != "" || name.Glob != "" {
		joined.Glob = strings.TrimSuffix(pattern(folder), "/") + "/" + pattern(name)
	}
	return joined
}

func pattern(word argv.Word) string {
	if word.Glob != "" {
		return word.Glob
	}
	for _, special := range []string{`\`, "*", "?", "["} {
		word.Text = strings.ReplaceAll(word.Text, special, `\`+special)
	}
	return word.Text
}
