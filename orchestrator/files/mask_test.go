package files

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/mask"
)

const (
	first    = "made-up-7Qx2Lm9Zr4"
	second   = "invented, Hv83kWp0sT"
	twoLines = "upper-Jd72nQ0x\nlower-Ux91bM3c"
	// token has a well-known format, and is no given value.
	token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
)

func maskedWorld(t testing.TB) *world {
	w := newWorld(t, "")
	w.Mask = mask.New(mask.Values{Held: []string{first, twoLines}, Hidden: []string{second}, Formats: true})
	return w
}

// spelled writes out <1>, <2>, <lines> and <token>.
func spelled(text string) string {
	return strings.NewReplacer("<1>", first, "<2>", second, "<lines>", twoLines, "<token>", token).Replace(text)
}

func (w *world) put(name, text string) {
	w.Helper()
	must(w, os.WriteFile(w.Project+"/"+name, []byte(spelled(text)), 0o644))
}

func (w *world) holds(name, text string) {
	w.Helper()
	content, err := os.ReadFile(w.Project + "/" + name)
	must(w, err)
	equal(w, string(content), spelled(text))
}

func wantNoSecret(t testing.TB, shown any) {
	t.Helper()
	text := fmt.Sprint(shown)
	for _, value := range []string{first, second, twoLines, token} {
		for i := range len(value) - 5 {
			if strings.Contains(text, value[i:i+6]) {
				t.Fatalf("%.2000q shows %q", text, value[i:i+6])
			}
		}
	}
}

func privateKey(t *testing.T) string {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	must(t, err)
	more := make([]byte, 600)
	_, _ = rand.NewChaCha8([32]byte{}).Read(more)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: append(der, more...)}))
}

func TestAViewIsTheSameWhereverAChunkEnds(t *testing.T) {
	w := maskedWorld(t)
	reader := viewReader{set: w.Mask}
	for _, secret := range []string{first, second, twoLines, token, base64.StdEncoding.EncodeToString([]byte(first)), privateKey(t)} {
		for _, split := range []int{1, 12, len(secret) / 2, len(secret) - 1, 12 - aheadBytes} {
			content := strings.Repeat(" ", stepBytes-split) + secret + strings.Repeat(" ", aheadBytes) + "end\n"
			got, err := io.ReadAll(reader.of(strings.NewReader(content)))
			must(t, err)
			want := newView(w.Mask, []byte(content))
			if string(got) != string(want.text) || len(want.holes) == 0 || strings.Count(string(got), "\n") != strings.Count(content, "\n") {
				t.Fatalf("split at %d: got %q, want %q", split, strings.Fields(string(got)), strings.Fields(string(want.text)))
			}
		}
	}
}

func TestReadsAreMasked(t *testing.T) {
	w := maskedWorld(t)
	w.put("a", "x=<1>\r\n<lines>;\nlast <token>\n")
	for offset, want := range []string{"x=***\r\n", "***\n", "***;\n", "last ***\n"} {
		page, err := do(w.Read(wire.ReadFile{Path: "a", Offset: offset + 1, Limit: 1}))
		must(t, err)
		equal(t, page.Content, want)
	}
	w.put("binary", "\x00\xff<2>\x00")
	got, err := w.read("binary")
	must(t, err)
	equal(t, got, base64.StdEncoding.EncodeToString([]byte("\x00\xff***\x00")))

	w.put("long", strings.Repeat("<1> ", 200))
	for w.OutputBytes = 100; w.OutputBytes < 130; w.OutputBytes++ {
		got, err := w.read("long")
		must(t, err)
		if wantNoSecret(t, got); !strings.Contains(got, "[cut") {
			t.Fatalf("got %q", got)
		}
	}
}

func TestTheMiddleOfAPrivateKeyIsMasked(t *testing.T) {
	w := maskedWorld(t)
	key := privateKey(t)
	lines := strings.Split(key, "\n")
	w.put("notes.txt", key+"after\n")
	page, err := do(w.Read(wire.ReadFile{Path: "notes.txt", Offset: 5, Limit: 2}))
	must(t, err)
	equal(t, page, wire.FileContent{Content: "***\n***\n", NextOffset: 7, Bytes: page.Bytes})
	equal(t, w.found(wire.SearchFiles{Pattern: lines[5][:10], Literal: true}), "")
	result, err := do(w.Search(wire.SearchFiles{Pattern: "^after", Context: 3}))
	must(t, err)
	equal(t, result.Matches[0].Line, len(lines))
	equal(t, result.Matches[0].Before[0], "***")

	// Without its first line, the rest would not be known for a key.
	seen, err := w.read("notes.txt")
	must(t, err)
	_, headless, _ := strings.Cut(seen, "\n")
	wantError(t, w.write("notes.txt", headless), fault.Invalid, "no longer be recognised")
	must(t, w.write("notes.txt", seen+"\n***\n"))
	w.holds("notes.txt", key+"after\n\n***\n")
}

func TestASearchFindsWhatTheViewHolds(t *testing.T) {
	w := maskedWorld(t)
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	var matches int
	for range 1000 {
		var text, pattern string
		for range 1 + r.IntN(8) {
			text += pick("key=", "key=<1>", "<1>", "<2>", "<lines>", " ", "\n", "\n", "end", "*")
		}
		for range 1 + r.IntN(3) {
			pattern += pick("key=", "key=", "(?i:KEY)", "made-up", "made-dn", "lower", `\*`, `\*\*\*`, ".", ".*", `\w+`, `\W`, `\b`, `\B`, "^", "$", "|", "end")
		}
		w.put("a", text)
		want := []wire.FileMatch{}
		var lines []string
		for line := range strings.Lines(strings.NewReplacer("<1>", "***", "<2>", "***", "<lines>", "***\n***").Replace(text)) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
		if strings.Contains(text, "><") {
			continue // two values in a row may be one span
		}
		for i, line := range lines {
			if regexp.MustCompile(pattern).MatchString(line) {
				want = append(want, wire.FileMatch{Path: "a", Line: i + 1, Text: line, Before: lines[max(i-1, 0):i], After: lines[i+1 : min(i+2, len(lines))]})
			}
		}
		got, err := do(w.Search(wire.SearchFiles{Pattern: pattern, Path: pick("", "a"), Context: 1}))
		if matches += len(want); err != nil || fmt.Sprint(got.Matches) != fmt.Sprint(want) {
			t.Fatalf("%q in %q: %v\n got %v\nwant %v", pattern, text, err, got.Matches, want)
		}
	}
	if matches < 300 {
		t.Errorf("there were only %d matches", matches)
	}
}

func TestASearchIsNoOracle(t *testing.T) {
	w := maskedWorld(t)
	w.put("a", "key=<1>\n")
	for _, guess := range []string{first[:8], "wrong"} {
		equal(t, w.found(wire.SearchFiles{Pattern: "key=" + guess}), "")
		equal(t, w.found(wire.SearchFiles{Pattern: `key=\*|key=` + guess}), "a")
	}
	w.put("a", strings.Repeat("<2> ", 300)+"needle"+strings.Repeat(" <1>", 300))
	result, err := do(w.Search(wire.SearchFiles{Pattern: "needle"}))
	must(t, err)
	equal(t, len(result.Matches), 1)
	wantNoSecret(t, result)
}

func TestNamesAndErrorsAreMasked(t *testing.T) {
	w := maskedWorld(t)
	w.put("copy-"+first, "text")
	w.sh("ln -s ~ out-" + first)
	equal(t, w.found(wire.SearchFiles{Pattern: "text"}), "copy-***")
	paths, err := do(w.Glob(wire.GlobFiles{Pattern: "copy*"}))
	must(t, err)
	equal(t, fmt.Sprint(paths.Paths), "[copy-***]")
	entries, err := do(w.List(wire.ListFiles{}))
	must(t, err)
	equal(t, entries.Entries[0].Name, "copy-***")

	_, err = w.read("no-" + first)
	wantError(t, err, fault.NotFound, `"no-***"`)
	_, err = w.read("out-" + first + "/x")
	wantRefusal(t, err, "link-leads-out")
	wantNoSecret(t, err)
	job, err := w.Read(wire.ReadFile{Path: "copy-" + first, Offset: 9})
	must(t, err)
	_, err = job.Do(t.Context())
	wantError(t, err, fault.Invalid, `"copy-***"`)
}

func TestDiffsAreMasked(t *testing.T) {
	w := maskedWorld(t)
	w.put("a", "<lines>\n2\n3\nkey=<1>\n")
	job, err := w.Edit(wire.EditFile{Path: "a", Old: "key=***", New: "key=" + second})
	must(t, err)
	equal(t, job.Diff(), "--- a/a\n+++ b/a\n@@ -2,4 +2,4 @@\n ***\n 2\n 3\n-key=***\n+key=***\n")
	job, err = w.Edit(wire.EditFile{Path: ".env", Old: first, New: twoLines})
	must(t, err)
	wantNoSecret(t, job.Diff())
}

func TestWritesKeepSecrets(t *testing.T) {
	const sections = "[a]\nkey=<1>\n[b]\nkey=<2>\n"
	for _, c := range []struct{ before, sent, after, refusal string }{
		{"a=<1>\nb=2\n", "new\nb=3\na=***", "new\nb=3\na=<1>", ""},
		{"\ufeffa=<1>\r\nb=<2>\r\n", "  a=***\n\tb=***\n", "  a=<1>\n\tb=<2>\n", ""},
		{"a: '<1>'\n", "a: '***',\nb: 2\n", "a: '<1>',\nb: 2\n", ""},
		{"a=<1>\nb=<2>\n", "b=***\na=***\n", "b=<2>\na=<1>\n", ""},
		{"a=<1>\nb=<2>\n", "a=other\nb=***\n", "a=other\nb=<2>\n", ""},
		{"a=<1>\n/*** c ***/\n", "/*** c ***/\n", "/*** c ***/\n", ""},
		{"a=<1>\n", "a=***\n***\nb=***\n", "a=<1>\n***\nb=***\n", ""},
		{"a=plain\n***\n", "a=***\n***\n***\n", "a=***\n***\n***\n", ""},
		{"<1>\ntext\n", "***\ntext\n***\n", "<1>\ntext\n***\n", ""},
		{"x\n<lines>\ny\n", "z\n***\n***\n", "z\n<lines>\n", ""},
		{sections, "[a]\nkey=***\nmore\n[c]\nkey=***\n", "[a]\nkey=<1>\nmore\n[c]\nkey=<2>\n", ""},
		{sections, "[b]\nkey=***\n", "[b]\nkey=<2>\n", ""},
		{sections, "[a]\nkey=new\n[b]\nkey=***\n", "[a]\nkey=new\n[b]\nkey=<2>\n", ""},
		{"[a]\nkey=***\n[b]\nkey=<2>\n", "[a]\nkey=***\n[b]\nkey=***\n#", "[a]\nkey=***\n[b]\nkey=<2>\n#", ""},
		{sections, "[b]\nkey=***\n[a]\nkey=***\n", "", "not clear which"},
		{"k=<1>\na\nk=<2>\nb\nk=<token>\nc\n", "k=***\nb\nk=***\na\nk=***\nc\n", "", "not clear which"},
		{"a=<1>\n", "a=***\na=***\n", "", "never copied"},
		{"a=<1>\n", "b=***\n", "", "hides a secret in line 1"},
		{"\na=<1>\n", "a=*** # note\n", "", "hides a secret in line 2"},
		{"a\n<lines>\nb\n", "a\n***\nnew\n***\nb\n", "", "a part of the secret"},
	} {
		w := maskedWorld(t)
		w.put("a", c.before)
		if err := w.write("a", c.sent); c.refusal != "" {
			wantError(t, err, fault.Invalid, c.refusal)
			c.after = c.before
		} else if err != nil {
			t.Errorf("%q: %v", c.sent, err)
		}
		w.holds("a", c.after)
		must(t, w.write("other", c.sent))
		w.holds("other", c.sent)
	}
}

func TestEditsKeepSecrets(t *testing.T) {
	w := maskedWorld(t)
	for _, c := range []struct {
		before, old, new string
		all              bool
		after, refusal   string
	}{
		{"a=<1>\nb=2\n", "a=***\nb=2", "a=***\nb=3", false, "a=<1>\nb=3\n", ""},
		{"a=<1>\r\nb=2\r\n", "a=***\nb=2", "b=3\na=***", false, "b=3\r\na=<1>\r\n", ""},
		{"x\nf(\"<1>\", 1)\ny\n", "x\nf(\"***\", 1)\ny", "x\ng('***', 2)\ny", false, "x\ng('<1>', 2)\ny\n", ""},
		{"a=<1>\n", "a=", "b = ", false, "b = <1>\n", ""},
		{"a=<1>\n", "***", "$A", false, "a=$A\n", ""},
		{"a=<1>\nb=<2>\n", "a=***\n", "", false, "b=<2>\n", ""},
		{"a=<1>\n", "a=***", "a=***\nb=***", false, "a=<1>\nb=***\n", ""},
		{"a=<1>\nb=<2>\n", "=***", " = ***", true, "a = <1>\nb = <2>\n", ""},
		{"a=<1>\n**b**\n", "**", "__", true, "a=<1>\n__b__\n", ""},
		{"a=<1>\nb\n", "b", "***b***", false, "a=<1>\n***b***\n", ""},
		{"a=<lines>;\n", "a=***\n***;", "a=0;", false, "a=0;\n", ""},
		{"a=<1>\n***\n", "***", "---", true, "", "three stars in others"},
		{"a=<1>\n", "a=*", "a=x", false, "", "only a part of a ***"},
		{"a=<1>\n", "a=" + first[:6], "a=", false, "", "was not found in \"a\"; read"},
		{"a=<1>\n", first, "x", false, "", "copy the text with its ***"},
		{"a=<1>\n", "a=***", "a=1\nb=***", false, "", "hides a secret in line 1"},
		{"a=<1> b=<2>\n", "a=*** b=***", "b=*** a=***", false, "", "hides a secret in line 1"},
		{"a=<lines>;\n", "***;", twoLines[15:] + ";", false, "", "a part of the secret"},
		{"a=<lines>;\n", "a=***", "a=", false, "", "a part of the secret"},
	} {
		w.put("a", c.before)
		if _, err := do(w.Edit(wire.EditFile{Path: "a", Old: c.old, New: c.new, ReplaceAll: c.all})); c.refusal != "" {
			wantError(t, err, fault.Invalid, c.refusal)
			c.after = c.before
		} else if err != nil {
			t.Errorf("%q: %v", c.old, err)
		}
		w.holds("a", c.after)
	}
}

func TestASecretFileKeepsItsValuesAfterTheYes(t *testing.T) {
	w := maskedWorld(t)
	w.put(".env", "A=<1>\nB=<2>\n")
	job, err := w.Write(wire.WriteFile{Path: ".env", Content: "C=***\n"})
	must(t, err)
	_, err = job.Do(t.Context())
	wantError(t, err, fault.Invalid, "hides a secret")
	must(t, w.write(".env", "A=***\nB=new\n"))
	w.holds(".env", "A=<1>\nB=new\n")
	_, err = do(w.Edit(wire.EditFile{Path: ".env", Old: "A=***\nB=new", New: "A=***\nB=newer"}))
	must(t, err)
	w.holds(".env", "A=<1>\nB=newer\n")

	w.put(".npmrc", "_authToken=<1>\nother=<2>\n")
	wantRefusal(t, w.write(".npmrc", "other=***\n"), "reveals-secret")
}

// The agent changes what it saw at random. Unless that is refused, the file then
// reads as it meant, and no value has been copied or has moved to another name.
func TestRandomChangesToMaskedFiles(t *testing.T) {
	set := maskedWorld(t).Mask
	r := rand.New(rand.NewPCG(3, 4))
	lines := []string{"a=<1>\n", "b=<2>\n", "a=<token>\n", "c=<lines>\n", "<2>\n", "***\n", "a=***\n", "/*** c ***/\n", "[x]\n", "[y]\n", "\n"}
	var allowed, refused int
	for range 5000 {
		var before string
		for range 1 + r.IntN(5) {
			before += spelled(lines[r.IntN(len(lines))])
		}
		seen := string(newView(set, []byte(before)).text)
		same, _, err := restored(set, "a", []byte(before), []byte("top\n"+seen+"bottom\n"))
		must(t, err)
		equal(t, string(same), "top\n"+before+"bottom\n")

		old := slices.Collect(strings.Lines(seen))
		from := r.IntN(len(old))
		to := from + 1 + r.IntN(len(old)-from)
		pool := append([]string{"new\n", "***\n"}, old...)
		var replacement string
		for range r.IntN(4) {
			replacement += pool[r.IntN(len(pool))]
		}
		meant := strings.Join(old[:from], "") + replacement + strings.Join(old[to:], "")
		after, _, err := restored(set, "a", []byte(before), []byte(meant))
		if err != nil {
			wantError(t, err, fault.Invalid, "secret")
			refused++
			continue
		}
		allowed++
		equal(t, string(newView(set, after).text), meant)
		for line := range strings.Lines(string(after)) {
			count := func(text string) int { return strings.Count("\n"+strings.ReplaceAll(text, "\n", "\n\n"), "\n"+line) }
			isCopy := !strings.Contains(meant, line) && count(string(after)) > count(before)
			isBlotted := strings.Contains(line, "=***") && !strings.Contains(before, line)
			if isCopy || isBlotted {
				t.Fatalf("%q, written as %q, became %q", before, meant, after)
			}
		}

		edit := wire.EditFile{Old: strings.Join(old[from:to], ""), New: replacement}
		if after, _, err = replace(set, "a", []byte(before), edit); err == nil {
			wantNoSecret(t, string(newView(set, after).text))
			equal(t, string(newView(set, after).text), strings.Replace(seen, edit.Old, edit.New, 1))
		}
	}
	if refused == 0 || allowed < refused {
		t.Errorf("%d were allowed, and %d refused", allowed, refused)
	}
}
