package rule

import (
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/harm"
)

// A rule reads back as it was, denies its own words, and the rule that is made of them allows them.
func FuzzRules(f *testing.F) {
	for _, text := range []string{"npm test *", `git -C 'a b' push --force`, "python3 -m pytest -k x", "make -j2 a b", `curl -XGET "https://a.test/\$"`, "npx -y tsc", "./x.sh a=b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse(text)
		if err != nil {
			return
		}
		call := argv.Call{Words: argv.Words(p...)}
		if back := mustParse(t, p.String()); !slices.Equal(back, p) || !p.Denies(call) {
			t.Errorf("%q reads back as %q, or does not deny itself", []string(p), []string(back))
		}
		_, _ = harm.Of(call)
		if made, why := For(call); (made == nil) == (why == "") || made != nil && !mustParse(t, made.String()).Allows(call) {
			t.Errorf("%s: got %q, %q", strings.Join(p, " "), []string(made), why)
		}
	})
}
