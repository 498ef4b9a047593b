package gitrepo

import (
	"crypto/sha1"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Whatever git takes for settings, koloni reads the same. Listing them runs nothing and includes nothing.
func FuzzParseAgainstGit(f *testing.F) {
	for _, config := range oddConfigs {
		f.Add(config)
	}
	f.Fuzz(func(t *testing.T, config string) {
		var got strings.Builder
		for _, s := range parse(config) {
			got.WriteString(strings.Join([]string{s.section, s.subsection, s.key}, "."))
			if !s.valueless {
				got.WriteString("\n" + s.value)
			}
			got.WriteString("\x00")
		}
		cmd := exec.Command("git", "config", "--file", "-", "--no-includes", "--list", "--null")
		cmd.Dir, cmd.Stdin, cmd.Env = "/", strings.NewReader(config), []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		want, err := cmd.Output()
		// The dots of missing parts differ, and before 2.45 git made a space of each blank.
		plain := strings.NewReplacer(".", "", "\t", " ", "\r", " ").Replace
		if err == nil && plain(got.String()) != plain(string(want)) {
			t.Errorf("%q:\n got %q\nwant %q", config, got.String(), want)
		}
	})
}

// A password in a remote's address is taken out, whatever the file has around it.
func FuzzWithoutCredentials(f *testing.F) {
	for _, line := range slices.Concat(oddConfigs, credentialLines) {
		f.Add(strings.ReplaceAll(line, "MADE", ""), "", "p/w")
	}
	f.Fuzz(func(t *testing.T, before, after, password string) {
		if strings.Contains(before+after, "MADE") || strings.ContainsAny(password, " \t\r\n\"'\\#;\x00") {
			t.Skip("that would not be one address")
		}
		config := before + "\n\n\n[remote \"a\"]\nurl = https://u:" + password + "MADEUP@example.com/r\n" + after
		if cleaned, had := WithoutCredentials(config); !had || strings.Contains(cleaned, "MADEUP") {
			t.Errorf("%q became %q", config, cleaned)
		}
	})
}

// No bytes upset the reader, and it finds each path that was written.
func FuzzIndex(f *testing.F) {
	f.Add(Index([]*Entry{{Path: "a/b", ID: strings.Repeat("x", sha1.Size)}}, sha1.New()), "a")
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x02"+strings.Repeat("\x00", 61)+"\x01\x00a\x00"+strings.Repeat("\x00", 60)+"\x40\x01\x00\x00\x01b\x00"), "b")
	f.Fuzz(func(t *testing.T, file []byte, dir string) {
		index{files: [][]byte{file}}.mayTrack(dir)
		var entries []*Entry
		for path := range strings.SplitSeq(string(file)+"\x00"+dir+"/a", "\x00") {
			entries = append(entries, &Entry{Path: path, ID: strings.Repeat("x", sha1.Size), SkipWorktree: len(path)%2 == 0})
		}
		want := slices.ContainsFunc(entries, func(e *Entry) bool { return strings.HasPrefix(e.Path+"/", dir+"/") })
		if got := (index{files: [][]byte{Index(entries, sha1.New())}}).mayTrack(dir); got != want {
			t.Errorf("it tracks %q: %t", dir, got)
		}
	})
}

// The seeds are tables that git 2.56 wrote. No damage upsets the reader, nor hides a password from it by cutting the file.
func FuzzReftable(f *testing.F) {
	has := func(table []byte) bool { return tableHasCredential(table, new(maxReflogBytes)) }
	for _, name := range []string{"sha1-plain", "sha1-password", "sha256-plain", "sha256-password"} {
		table, err := os.ReadFile("testdata/" + name + ".ref")
		if err != nil || has(table) != strings.HasSuffix(name, "password") || !has(table[:len(table)-1]) {
			f.Errorf("%s is misread: %v", name, err)
		}
		f.Add(table, uint8(len(name)))
	}
	f.Fuzz(func(t *testing.T, table []byte, split uint8) {
		has(table)
		blockHasCredential(table, sha1.Size)
		// One record, whose name is any bytes, with no restart after it.
		name, message := table[:min(len(table), int(split%16))], "pull https://u:p@example.com: x"
		record := slices.Concat([]byte{0, byte(len(name)<<3 | 1)}, name, make([]byte, 2*sha1.Size+5), []byte{byte(len(message))}, []byte(message))
		if !blockHasCredential(slices.Concat(record, table, []byte{0, 0}), sha1.Size) {
			t.Error("what follows a password hides it")
		}
	})
}
