package report

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzLog(f *testing.F) {
	for _, piece := range pieces {
		f.Add(piece+"::"+piece, uint8(1))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		small := func() int { return 1 + int(size) }
		requireHarmless(t, logged(text, small, "koloni: another line\n"))
		if split, want := logged(text, small, ""), logged(text, whole, ""); split != want {
			t.Errorf("it gives %q in pieces, and %q whole", split, want)
		}
	})
}

// An agent's text stays text in every form of a report.
func FuzzReports(f *testing.F) {
	for _, piece := range pieces {
		f.Add(piece, "")
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		if len(before+after+marker) > mostTextRunes {
			t.Skip("it would be cut")
		}
		r := reportOf(func() string { return before + marker + after })
		checkTextAndJSON(t, r)
		checkMarkdown(t, r)
		run, text := sarifOf(t, r)
		requireHarmless(t, text)
		uri := run.Results[0].Locations[0].Physical.Artifact.URI
		if u, err := url.Parse(uri); err != nil || u.EscapedPath() != uri || !filepath.IsLocal(u.Path) || strings.Contains("/"+u.Path+"/", "/../") {
			t.Errorf("%q is no path in the repository: %v", uri, err)
		}
	})
}
