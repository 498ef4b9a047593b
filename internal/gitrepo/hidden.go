package gitrepo

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"hash"
	"slices"
	"strings"
)

// AssumingUnchanged returns a copy of an index in which the entries at or below
// the paths have the assume-valid bit, or nil if that changes nothing.
func AssumingUnchanged(index []byte, paths []string) []byte {
	const assumeValid, stageMask = 0x80, 0x30 // in the first byte of the flags
	wanted := map[string]bool{}
	for _, path := range paths {
		wanted[path] = true
	}
	for _, sum := range []hash.Hash{sha1.New(), sha256.New()} {
		var found []int
		ok := walkIndex(index, sum.Size(), func(path []byte, flagsAt int) bool {
			for end := len(path); end > 0 && index[flagsAt]&(assumeValid|stageMask) == 0; end = bytes.LastIndexByte(path[:end], '/') {
				if wanted[string(path[:end])] {
					found = append(found, flagsAt)
					break
				}
			}
			return true
		})
		if !ok {
			continue
		} else if len(found) == 0 {
			break
		}
		marked := slices.Clone(index)
		for _, at := range found {
			marked[at] |= assumeValid
		}
		body := marked[:len(marked)-sum.Size()]
		sum.Write(body)
		return sum.Sum(body)
	}
	return nil
}

// Excluding returns an exclude file with a line added for each of the paths.
func Excluding(exclude []byte, paths []string) []byte {
	return slices.Concat(exclude, []byte("\n# Hidden by koloni\n"+Patterns("", paths)))
}

// Patterns returns a line for each of the paths that matches just that one. The prefix may be "!".
func Patterns(prefix string, paths []string) string {
	// No pattern can spell a line break.
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")
	var out strings.Builder
	for _, path := range paths {
		out.WriteString(prefix + "/" + escape.Replace(path) + "\n")
	}
	return out.String()
}
