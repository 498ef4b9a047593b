package reader

import (
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// Marks stand in values for what is half known. They are not UTF-8, so no text
// can hold one, and settle removes them from all that is reported.
const (
	homeMark   = "\xff"
	hereMark   = "\xfe" // the current folder
	numberMark = "\xfd" // some whole number
)

// isNumber reports whether arithmetic can read text with no effect.
func isNumber(text string) bool {
	for _, c := range []byte(strings.TrimPrefix(text, "-")) {
		if (c < '0' || c > '9') && c != numberMark[0] {
			return false
		}
	}
	return true
}

// settle turns a value into a word to report.
func settle(word argv.Word) argv.Word {
	word.Text, word.Glob = unmark(guardTilde(word.Text)), unmark(guardTilde(word.Glob))
	return word
}

func settleAll(words []argv.Word) []argv.Word {
	for i, word := range words {
		words[i] = settle(word)
	}
	return words
}

// guardTilde keeps a "~" that is only text from being taken for the home folder.
func guardTilde(text string) string {
	if strings.HasPrefix(text, "~") {
		return "./" + text
	}
	return text
}

// unmark writes "~" or "." where a mark starts a path, and else a Hole.
func unmark(text string) string {
	var plain []byte
	for i := range len(text) {
		if text[i] < numberMark[0] {
			continue
		}
		if plain == nil {
			plain = []byte(text)
		}
		after := func(starts string) bool { return i == 0 || strings.IndexByte(starts, text[i-1]) >= 0 }
		ends := i+1 == len(text) || strings.IndexByte("/: \n", text[i+1]) >= 0
		switch {
		case text[i] == homeMark[0] && ends && after("=:@ \n"):
			plain[i] = '~'
		case text[i] == hereMark[0] && ends && after("=:@"):
			plain[i] = '.'
		default:
			plain[i] = argv.Hole[0]
		}
	}
	if plain == nil {
		return text
	}
	return string(plain)
}

// unsettle makes a value of a reported word again.
func unsettle(word argv.Word) argv.Word {
	remark := func(text string) string {
		text = strings.ToValidUTF8(text, argv.Hole)
		if rest, isHome := strings.CutPrefix(text, "~"); isHome {
			return homeMark + rest
		}
		return unguardTilde(text)
	}
	word.Text, word.Glob = remark(word.Text), remark(word.Glob)
	return word
}

func unguardTilde(text string) string {
	if strings.HasPrefix(text, "./~") {
		return text[len("./"):]
	}
	return text
}
