package e2e

import (
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/common/expfmt"
	names "github.com/prometheus/common/model"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

// scrape gets the metrics as Prometheus does, and returns each sample by its name and labels.
func (c *controller) scrape(key string) (status int, samples map[string]float64) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.url+"/v1/metrics", nil)
	must(c.t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	request.Header.Set("Accept", "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2")
	reply, err := new(http.Transport).RoundTrip(request)
	must(c.t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return reply.StatusCode, nil
	}
	if format := expfmt.ResponseFormat(reply.Header); format.FormatType() != expfmt.TypeTextPlain {
		c.t.Fatalf("the format is %q", format)
	}
	parser, samples := expfmt.NewTextParser(names.LegacyValidation), map[string]float64{}
	families, err := parser.TextToMetricFamilies(reply.Body)
	must(c.t, err)
	for _, family := range families {
		vector, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		must(c.t, err)
		for _, sample := range vector {
			samples[sample.Metric.String()] = float64(sample.Value)
		}
	}
	return reply.StatusCode, samples
}

func TestMetricsCountWhatHappens(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	key := strings.TrimSpace(u.koloni("keys", "create", "--role", "metrics").ok().stdout) // It outlasts a start.
	u.koloni("keys", "create", "--role", "metrics", "--project", ".").exits(wire.ExitFailed).says("leave them out")
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	a.run("ls").ok()
	a.run("ls " + marker).fails()
	a.run(wire.ReadFile{Path: "README"}).ok()
	a.asks("level", "touch denied").deny()
	a.asks("level", "touch waiting")
	u.inside("echo work >file", "-w", "w").ok()
	u.koloni("merge", "w").ok()
	for token, want := range map[string]int{a.turn.Token: http.StatusForbidden, "unknown": http.StatusUnauthorized, c.key: http.StatusOK} {
		if status, _ := c.scrape(token); status != want {
			t.Errorf("got %d, and not %d", status, want)
		}
	}

	var got map[string]float64
	eventually(t, "the last event is counted", func() bool {
		_, got = c.scrape(key)
		return got["koloni_merges_total"] == 1 && got["koloni_pool_ready_containers"] > 0
	})
	for name, want := range map[string]float64{
		`koloni_actions_total{action="command", outcome="ok"}`:        2,
		`koloni_actions_total{action="command", outcome="failed"}`:    1,
		`koloni_actions_total{action="command", outcome="refused"}`:   1,
		`koloni_actions_total{action="command", outcome="timed_out"}`: 0,
		`koloni_actions_total{action="read", outcome="ok"}`:           1,
		`koloni_command_duration_seconds_bucket{le="3600"}`:           3,
		`koloni_cards_total{kind="command", state="denied"}`:          1,
		`koloni_http_replies_total{code="403"}`:                       1,
		"koloni_cards_pending":                                        1,
		"koloni_turns_total":                                          2,
		"koloni_turns_live":                                           1,
		"koloni_workspaces":                                           2,
		"koloni_actions_running":                                      0,
		"koloni_actions_queued":                                       0,
	} {
		if value, ok := got[name]; !ok || value != want {
			t.Errorf("%s is %v, and not %v", name, value, want)
		}
	}
	for _, name := range []string{"koloni_command_duration_seconds_sum", "koloni_record_bytes", "process_resident_memory_bytes", "process_cpu_seconds_total", "process_open_fds"} {
		if got[name] <= 0 {
			t.Errorf("%s is %v", name, got[name])
		}
	}
	manual, err := os.ReadFile("../docs/operating.md")
	must(t, err)
	for name := range got {
		family, _, _ := strings.Cut(name, "{")
		if strings.Contains(name, marker) || !strings.HasPrefix(name, "koloni_command_duration_seconds_") && !strings.Contains(string(manual), "`"+family+"`") {
			t.Errorf("%s has a caller's text, or is not in the manual", name)
		}
	}
}

// upLogging starts a controller that logs all it can as JSON, to stderr if that is set.
func (u *user) upLogging(stderr io.Writer) *controller {
	u.t.Helper()
	cmd := u.command(binary, "up", "--port", "0", "--no-browser", "--log-format", "json", "--log-level", "debug")
	cmd.Stderr = stderr
	c := &controller{process: u.start(cmd), user: u}
	eventually(u.t, "the controller is up", func() bool {
		c.person, _ = client.FindIn(u.koloniHome + "/state")
		return c.person != nil
	})
	c.url, c.key = c.person.URL(), u.read(u.koloniHome+"/state/controller.key")
	return c
}

func TestTheLogHasIdsAndNoSecretOrOutput(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("printed", "made-up-output\n")
	c := u.upLogging(nil)
	a := c.agentGranted(byValue(marker))
	ran := a.run(`cat printed; echo "$TOKEN" >&2; exit 3`).exits(3).action
	waiting := a.asks("harmful", "rm README # \x1b[2J "+marker)
	waiting.deny()
	// A file in the place of a folder is a failure that koloni has no words for.
	failing := u.elsewhere()
	must(t, os.Rename(u.koloniHome+"/state/workspaces", u.root+"/aside"))
	u.write(u.koloniHome+"/state/workspaces", "")
	failing.inside("true", "-w", "w").fails()
	must(t, os.Remove(u.koloniHome+"/state/workspaces"))
	must(t, os.Rename(u.root+"/aside", u.koloniHome+"/state/workspaces"))
	c.signal(syscall.SIGTERM)

	end := c.wait().ok().lacks(marker).lacks("made-up-output").lacks(c.key).lacks(a.turn.Token).lacks("\x1b")
	type record struct {
		Level, Msg, Request, Route, Workspace, Turn, Command, Card, Error string
		ExitCode                                                          int `json:"exit_code"`
	}
	end.stdout = end.stderr
	records := decodeLines[record](end)
	for what, fits := range map[string]func(record) bool{
		"the command": func(r record) bool {
			return r.Msg == "command ended" && r.Command == ran.ID && r.Turn == ran.Turn && r.Workspace == ran.Workspace && r.ExitCode == 3
		},
		"its request": func(r record) bool {
			return r.Route == "POST /v1/commands" && r.Request != "" && r.Command == ran.ID && r.Turn == ran.Turn && r.Workspace == ran.Workspace
		},
		"the card": func(r record) bool { return r.Level == "NOTICE" && r.Card == waiting.card.ID },
		"the failure": func(r record) bool {
			return r.Level == "ERROR" && r.Request != "" && strings.Contains(r.Error, "not a directory")
		},
		"the turn's end": func(r record) bool { return r.Msg == "turn ended" && r.Turn == ran.Turn },
	} {
		if !slices.ContainsFunc(records, fits) {
			t.Errorf("%s is not in the log:\n%s", what, end.stderr)
		}
	}
}

func TestAStalledLogStallsNoCommandAndNoStop(t *testing.T) {
	t.Parallel()
	unread, stderr, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	defer stderr.Close()
	size, err := unix.FcntlInt(stderr.Fd(), unix.F_GETPIPE_SZ, 0)
	must(t, err)
	_, err = stderr.Write(make([]byte, size))
	must(t, err)
	u := newUser(t)
	c := u.upLogging(stderr)
	u.inside("echo ran").ok().prints("ran\n")
	u.koloni("down").ok()
	c.wait().ok()
}
