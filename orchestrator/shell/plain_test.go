package shell

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestAShortcutHasTheWordsThatBashWouldPass(t *testing.T) {
	s := newTerminal(t)
	random := rand.New(rand.NewPCG(1, 2))
	// None of these can run a program or write a file.
	pieces := []string{"a", "-b", " ", " ", "'", "'", `"`, `"`, "=", ",", "{", "}", "~", "*", "#", "$a", `\`, "\t", "é", "!", ":", "%", "^"}
	var script, want strings.Builder
	for taken := 0; taken < 2000; {
		line := "show "
		for range random.IntN(9) {
			line += pieces[random.IntN(len(pieces))]
		}
		if words := Shortcut(s.bash, line, nil); words != nil {
			taken++
			script.WriteString(line + "\n")
			want.WriteString(strings.Join(words, "|") + "|\n")
		}
	}
	bash := exec.Command(s.bash)
	bash.Dir, bash.Stdin = s.dir, strings.NewReader(`show() { printf '%s|' show "$@"; echo; }`+"\n"+script.String())
	got, err := bash.Output()
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range strings.Split(want.String(), "\n") {
		if printed := strings.Split(string(got), "\n")[i]; printed != line {
			t.Fatalf("%q: bash passes %q, and not %q", strings.Split(script.String(), "\n")[i], printed, line)
		}
	}
}

func TestWhatOnlyBashCanDoTakesNoShortcut(t *testing.T) {
	for _, line := range []string{"A=1 ls", "ls; ls", "ls\nls", "ls | wc", "ls >out", "ls `id`", "pwd", "echo -n a", `echo 'a\n'`, "true --help", "'' a", "%1"} {
		if words := Shortcut("/bin/bash", line, nil); words != nil {
			t.Errorf("%q: got %q", line, words)
		}
	}
	if Shortcut("/bin/bash", "ls", Variables{"BASH_ENV": "x"}) != nil || !slices.Equal(Shortcut("/bin/bash", "echo 'a b'", nil), []string{"/bin/echo", "a b"}) {
		t.Error("BASH_ENV or echo is misjudged")
	}
	words, _ := newTerminal(t).run("compgen -b -k")
	for word := range strings.FieldsSeq(words) {
		if (Shortcut("/bin/bash", word, nil) != nil) != slices.Contains([]string{"echo", "false", "true"}, word) {
			t.Errorf("bash's own word %q is misjudged", word)
		}
	}
}
