package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	rawhtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// marker is in each piece that would be harmful as markup.
const marker = "EVIL"

var pieces = []string{
	"\n", "\n\n", "\r", "\r\n", " ", "\t", "\u00a0", "\u3000", "\u0085", "\u2028", "\ufeff", "\u202e", "\x00", "\xff", "\xe3\x80", "é", ":", "::", "#", "##", "[", "]", "\\", "|", "`", "```", "{", "}", "/", "..",
	"::add-mask::EVIL", "::set-env name=A::EVIL", "##[error]EVIL", "##vso[task.complete]EVIL", "##VSO[", "##teamcity[EVIL]", "\x1b[0Ksection_start:1:EVIL\r\x1b[0K", "\x1b]52;c;EVIL\a", "\u009b2J",
	"</code>EVIL", "</pre></table>EVIL", "<img src=EVIL>", "<!--", "[EVIL](https://example.com)", "![EVIL](x)", "https://example.com/EVIL", "@EVIL", "# EVIL", "**EVIL**", "&lt;EVIL", "{0}", "?EVIL=1", "%2e",
}

func hostile(r *rand.Rand) string {
	var text strings.Builder
	for range r.IntN(8) {
		text.WriteString(pieces[r.IntN(len(pieces))])
	}
	return text.String()
}

// eachHostileReport has an agent's text in every field.
func eachHostileReport(test func(wire.TaskReport)) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		test(reportOf(func() string { return hostile(r) }))
	}
}

func reportOf(h func() string) wire.TaskReport {
	reason := func() wire.Reason { return wire.Reason{Rule: h(), Matched: h(), Why: h(), Next: h()} }
	return wire.TaskReport{
		Name: h(), Outcome: wire.Outcome(h()), Reason: h(), Branch: h(), PullRequest: h(), Changed: []string{h(), h()},
		Checks:   []wire.CheckRun{{Command: h(), ExitCode: 1, Output: h()}},
		Findings: []wire.Finding{{ID: h(), Reason: reason(), Path: h()}},
		Refused:  []wire.Refusal{{Kind: h(), Action: h(), Reason: reason(), Times: 2, Allow: h()}},
	}
}

func one(r wire.TaskReport) func(func(wire.TaskReport) bool) {
	return slices.Values([]wire.TaskReport{r})
}

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// order matches what GitHub's runner, Azure's agent, TeamCity, GitLab or a terminal would act on.
var order = regexp.MustCompile(`(?im)^[\s\p{Z}\x{85}\x{feff}]*::|##(vso|teamcity)?\[|[\x00-\x08\x0b-\x1f\x7f-\x9f\p{Cf}]`)

func requireHarmless(t *testing.T, text string) {
	t.Helper()
	if found := order.FindString(text); found != "" || !utf8.ValidString(text) {
		t.Fatalf("%q gets through in %.2000q", found, text)
	}
}

// logged writes text in pieces, between which another writer has its say.
func logged(text string, size func() int, between string) string {
	var out bytes.Buffer
	log := Log(&out)
	for text != "" {
		n := min(size(), len(text))
		_, _ = io.WriteString(log, text[:n])
		text = text[n:]
		out.WriteString(between)
	}
	log.Close()
	return out.String()
}

func whole() int { return 1 << 30 }

func TestLogGivesNoOrderHoweverItIsSplit(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	small := func() int { return 1 + r.IntN(5) }
	for range 3000 {
		text := hostile(r)
		requireHarmless(t, logged(text, small, "koloni: another line\n"))
		if split, want := logged(text, small, ""), logged(text, whole, ""); split != want {
			t.Fatalf("%q gives %q in pieces, and %q whole", text, split, want)
		}
	}
}

func TestLogKeepsOrdinaryText(t *testing.T) {
	for text, want := range map[string]string{
		"std::vector\tfür 日本 [1] ## Title\n\n": "std::vector\tfür 日本 [1] ## Title\n\n",
		"10%\r50%\r\ndone":                     "10%\n50%\ndone\n",
		"  ::error::x ##[group] \x1b[1m":       `  \::error::x ##\[group] \x1b[1m` + "\n",
	} {
		if got := logged(text, whole, ""); got != want {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestLogBreaksAnEndlessLineHarmlessly(t *testing.T) {
	for _, rest := range []string{"::error::x", "日本", strings.Repeat("\x80", 100)} {
		for short := range 3 {
			var out bytes.Buffer
			log := Log(&out)
			_, _ = io.WriteString(log, strings.Repeat("a", maxLineBytes-short)+rest)
			if out.Len() == 0 {
				t.Fatal("the line is held back without limit")
			}
			log.Close()
			if requireHarmless(t, out.String()); rest == "日本" && strings.Contains(out.String(), `\x`) {
				t.Error("a character was cut in two")
			}
		}
	}
}

func BenchmarkLog(b *testing.B) {
	text := []byte(strings.Repeat("ok  \texample.com/module/package\t0.012s\tcoverage: 81.5% of statements\n", 1000))
	log := Log(io.Discard)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		_, _ = log.Write(text)
	}
}

func TestTextAndJSONAreHarmlessInALog(t *testing.T) {
	eachHostileReport(func(r wire.TaskReport) { checkTextAndJSON(t, r) })
}

func checkTextAndJSON(t *testing.T, r wire.TaskReport) {
	text := written(t, func(w io.Writer) error { return Text(w, r) }) + written(t, func(w io.Writer) error { return Progress(w, 1, 2, r) })
	requireHarmless(t, text)
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "koloni: ") {
			t.Fatalf("an agent began the line %q", line)
		}
	}
	safe := written(t, func(w io.Writer) error { return JSON(w, r) })
	requireHarmless(t, safe)
	var got, want wire.TaskReport
	usual, _ := json.Marshal(r)
	if json.Unmarshal([]byte(safe), &got) != nil || json.Unmarshal(usual, &want) != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%s does not mean %s", safe, usual)
	}
}

func TestTextNamesRefusalsAndTheirSettings(t *testing.T) {
	refusal := wire.Refusal{Kind: "network", Action: "example.com", Reason: wire.Reason{Rule: "no-grant", Why: "it has no grant"}, Times: 2, Allow: "net = [\"example.com\"]\n"}
	r := wire.TaskReport{Name: "fix", Outcome: wire.OutcomePassed, Branch: "koloni/fix", Commands: 3, DurationS: 1.5, Changed: []string{"a"}, Refused: []wire.Refusal{refusal}}
	want := `koloni: refused (network, 2 times): example.com
koloni:     it has no grant (rule: no-grant)
koloni: these settings would allow that, in the .koloni/config.toml of the commit that --base names:
koloni:     net = ["example.com"]
koloni: fix passed: 3 commands in 1.5s, 1 file changed, not verified
koloni: the work is on the branch koloni/fix
`
	if got := written(t, func(w io.Writer) error { return Text(w, r) }); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestMarkdownShowsAnAgentsTextOnlyAsCode(t *testing.T) {
	eachHostileReport(func(r wire.TaskReport) { checkMarkdown(t, r) })
}

func checkMarkdown(t *testing.T, r wire.TaskReport) {
	gfm := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(rawhtml.WithUnsafe()))
	ours := strings.Fields("html head body h3 h4 p pre code table tbody tr th td details summary")
	text := written(t, func(w io.Writer) error { return Markdown(w, MaxSummaryBytes, one(r)) })
	page, err := html.Parse(strings.NewReader(written(t, func(w io.Writer) error { return gfm.Convert([]byte(text), w) })))
	if err != nil {
		t.Fatal(err)
	}
	var shown []string
	for node := range page.Descendants() {
		switch isText := node.Type == html.TextNode; {
		case isText && node.Parent.Data == "code":
			shown = append(shown, node.Data)
		case isText && !strings.Contains(node.Data, marker):
		case node.Type != html.ElementNode || !slices.Contains(ours, node.Data) || len(node.Attr) > 0:
			t.Fatalf("%q gets out in:\n%s", node.Data, text)
		}
	}
	for _, want := range []string{visible.Line(r.Refused[0].Action), visible.Line(r.Findings[0].Matched), visible.Text(r.Reason)} {
		if want != "" && !slices.Contains(shown, want) {
			t.Fatalf("%q is not shown as it is in:\n%s", want, text)
		}
	}
}

func TestMarkdownFitsItsRoomWithFailuresFirst(t *testing.T) {
	long := strings.Repeat("<", 400)
	reports := slices.Repeat([]wire.TaskReport{{Outcome: wire.OutcomePassed, Changed: slices.Repeat([]string{long}, 60)}}, 40)
	reports = append(reports, wire.TaskReport{Name: "the-last", Outcome: wire.OutcomeBlocked})
	for _, room := range []int{MaxSummaryBytes, 1000, 10} {
		text := written(t, func(w io.Writer) error { return Markdown(w, room, slices.Values(reports)) })
		told := strings.Contains(text, "the-last") && strings.Contains(text, "40 passed, 0 failed, 1 blocked")
		if len(text) > room || room > 10 && !told || room == 1000 && !strings.Contains(text, "no room here") {
			t.Errorf("with room for %d there are %d bytes: %.1000s", room, len(text), text)
		}
	}
}

func sarifOf(t *testing.T, reports ...wire.TaskReport) (run sarifRun, text string) {
	t.Helper()
	text = written(t, func(w io.Writer) error { return SARIF(w, "1.0", slices.Values(reports)) })
	var log sarifLog
	if err := json.Unmarshal([]byte(text), &log); err != nil {
		t.Fatal(err)
	}
	return log.Runs[0], text
}

func TestSARIFHasWhatCodeScanningNeeds(t *testing.T) {
	finding := wire.Finding{ID: "f1", Path: "a b/c:d#.go", Severity: wire.SeverityAccept, Reason: wire.Reason{Rule: "likely-secret", Matched: "a b/c:d#.go:12", Why: "has {0} [x](y)"}}
	task := wire.TaskReport{Name: "fix", Findings: []wire.Finding{finding}}
	run, text := sarifOf(t, task, task)
	for _, want := range []string{
		`"version":"2.1.0"`, `"ruleId":"likely-secret","ruleIndex":0,"level":"error"`, `has {{0}} \\[x\\](y)"`, `"partialFingerprints":{"primaryLocationLineHash":"`,
		`"locations":[{"physicalLocation":{"artifactLocation":{"uri":"a%20b/c%3Ad%23.go"},"region":{"startLine":12}}}]`,
	} {
		if !strings.Contains(text, want) || len(run.Results) != 1 {
			t.Errorf("want one result, with %s: %s", want, text)
		}
	}
	// With an empty list GitHub closes the earlier alerts. It refuses null.
	if _, text := sarifOf(t); !strings.Contains(text, `"results":[]`) || !strings.Contains(text, `"rules":[]`) {
		t.Errorf("with no findings: %s", text)
	}
	for i := range maxResults + 1 {
		task.Findings = append(task.Findings, wire.Finding{ID: fmt.Sprint(i)})
	}
	if run, _ = sarifOf(t, task); len(run.Results) != maxResults || run.Properties.LeftOut != 2 {
		t.Errorf("there are %d results, and %d are left out", len(run.Results), run.Properties.LeftOut)
	}
}

func TestSARIFStaysInTheRepositoryAndMakesNoLink(t *testing.T) {
	escaped := regexp.MustCompile(`\\.|\{\{|\}\}`)
	eachHostileReport(func(r wire.TaskReport) {
		run, _ := sarifOf(t, r)
		result := run.Results[0]
		uri, err := url.Parse(result.Locations[0].Physical.Artifact.URI)
		if err != nil || uri.Scheme+uri.Host+uri.RawQuery+uri.Fragment != "" || !filepath.IsLocal(uri.Path) {
			t.Fatalf("%q becomes %v: %v", r.Findings[0].Path, uri, err)
		}
		if strings.ContainsAny(escaped.ReplaceAllString(result.Message.Text, ""), "[]{}\n") {
			t.Fatalf("the message is %q", result.Message.Text)
		}
	})
}
