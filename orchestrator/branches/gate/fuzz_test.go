package gate

import (
	"regexp"
	"strconv"
	"testing"
)

// A tree that the gate takes for sound shows it every entry, under its own name.
func FuzzParseTree(f *testing.F) {
	for _, text := range []string{"100644 a\x00id40000 a.b\x00id", "100644 a\x00id100644 a.b\x00id40000 a\x00id", "120000 b\x00id0100755 a\x00id", "100644 \x00id"} {
		f.Add(text)
	}
	head := regexp.MustCompile(`^([0-7]+) ([^\x00]+)\x00`)
	f.Fuzz(func(t *testing.T, text string) {
		const idBytes = 2
		tree, count := parseTree(text, idBytes), 0
		if tree == nil || tree.disordered {
			return
		}
		for ; text != ""; count++ {
			parts := head.FindStringSubmatch(text)
			if parts == nil || len(text) < len(parts[0])+idBytes {
				t.Fatalf("%q is no entry", text)
			}
			text = text[len(parts[0]):]
			mode, _ := strconv.ParseInt(parts[1][max(0, len(parts[1])-6):], 8, 32)
			if got, want := tree.find(parts[2]), (version{canonical(int(mode)), text[:idBytes]}); got != want {
				t.Errorf("%q is %v, want %v", parts[2], got, want)
			}
			text = text[idBytes:]
		}
		if count != len(tree.entries) {
			t.Errorf("it has %d entries, want %d", len(tree.entries), count)
		}
	})
}
