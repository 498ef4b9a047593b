package pathkind

import (
	"slices"
	"testing"
)

func TestEntriesNameEachRuleThatMatches(t *testing.T) {
	m := matcher(t, Rules{Home: "/home/ada", Own: []string{"/opt/koloni"}, Blocked: []string{"/srv/x"}, Secret: []string{"*.mine"}, Steering: []string{"Justfile"}})
	entries := m.Entries()
	for path, added := range map[string]bool{
		".env.local": false, "id_rsa": false, ".npmrc": false, "a.p12": false, "a.pem": false, "client_secret_1.json": false, "id_rsa_work": false,
		".aws/x": false, ".github/x": false, "claude.md": false, ".lintstagedrc.js": false, "site-packages/a.pth": false, "site-packages": false,
		"a.mine": true, "justfile": true,
	} {
		match := m.Classify(path, false)
		if want := (Entry{map[Kind]string{Secret: "secret", Steering: "steering"}[match.Kind], match.Rule, added}); !slices.Contains(entries, want) {
			t.Errorf("%s: %v is not listed", path, want)
		}
	}
	for path, added := range map[string]bool{"/home/ada/.ssh": false, "/opt/koloni": false, "/proc": false, "/srv/x": true} {
		if !slices.Contains(entries, Entry{"blocked", path, added}) {
			t.Errorf("%s is not listed", path)
		}
	}
	if slices.ContainsFunc(entries, func(e Entry) bool { return e.Pattern == "" }) {
		t.Error("an entry is empty")
	}
}
