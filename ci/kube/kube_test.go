package kube

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// exchangeWith plays the caller, of the version v1, to a pod.
func exchangeWith(t *testing.T, pod func(*link)) (wire.TaskReport, ci.Returns, error) {
	ours, theirs := net.Pipe()
	defer ours.Close()
	near, far := newLink(ours, ours, func() {}), newLink(theirs, theirs, func() {})
	defer near.close()
	defer far.close()
	go pod(far)
	into, err := ci.NewReturns(io.Discard)
	must(t, err)
	t.Cleanup(into.Close)
	const size = 100_000
	report, err := exchange(near, "v1", ci.Parcel{Repository: io.NewSectionReader(strings.NewReader(strings.Repeat("r", size)), 0, size)}, into)
	return report, into, err
}

func TestOnlyAPodOfTheSameVersionGetsTheParcel(t *testing.T) {
	t.Parallel()
	echo := func(_ context.Context, parcel ci.Parcel, into ci.Returns) (wire.TaskReport, error) {
		_, err := io.Copy(into.Bundle, parcel.Repository)
		return wire.TaskReport{Commands: 7}, err
	}
	report, into, err := exchangeWith(t, func(l *link) { _ = answer(l, "v1", echo) })
	if size := ci.Written(into.Bundle).Size(); err != nil || report.Commands != 7 || size != 100_000 {
		t.Errorf("the same version gives %d bytes, %+v and %v", size, report, err)
	}
	if _, _, err = exchangeWith(t, func(l *link) { _ = answer(l, "v2", echo) }); !errors.Is(err, fault.Conflict) || !strings.Contains(err.Error(), `"v2"`) {
		t.Errorf("another version gives %v", err)
	}
}

func TestAPodThatNeverStopsSendingIsCutOff(t *testing.T) {
	t.Parallel()
	for p, want := range map[part]error{partReport: fault.TooLarge, partParcel: errGarbled} {
		_, _, err := exchangeWith(t, func(l *link) {
			err := errors.Join(l.finish(partGreeting, greeting{protocol, "v1"}), l.receive(map[part]io.Writer{partRepository: io.Discard, partParcel: io.Discard}))
			for chunk := make([]byte, maxFrameBytes); err == nil; {
				err = l.send(p, chunk)
			}
		})
		if !errors.Is(err, want) {
			t.Errorf("endless parts %q give %v", p, err)
		}
	}
}

func TestAReportOfEndlessEmptyEntriesIsRefused(t *testing.T) {
	t.Parallel()
	_, _, err := exchangeWith(t, func(l *link) {
		_ = errors.Join(l.finish(partGreeting, greeting{protocol, "v1"}), l.receive(map[part]io.Writer{partRepository: io.Discard, partParcel: io.Discard}),
			l.finish(partReport, json.RawMessage(`{"Report": {"findings": [`+strings.Repeat("{},", 60_000)+`{}]}}`)))
	})
	if !errors.Is(err, errGarbled) {
		t.Errorf("it gives %v", err)
	}
}

func TestAPodThatTakesNoMoreIsLost(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var greeted bytes.Buffer
		must(t, (&link{out: &greeted}).finish(partGreeting, greeting{protocol, "v1"}))
		unread, out := io.Pipe()
		// It has no pulse, whose wait for the link's lock would stop the bubble's clock.
		l := &link{in: bufio.NewReader(&greeted), out: out, silence: time.AfterFunc(silenceTime, func() { unread.Close() })}
		if _, err := exchange(l, "v1", ci.Parcel{Repository: io.NewSectionReader(strings.NewReader("r"), 0, 1)}, ci.Returns{}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("it gives %v", err)
		}
	})
}

func TestAFullDiskLosesNoPod(t *testing.T) {
	t.Parallel()
	full := writerFunc(func([]byte) (int, error) { return 0, syscall.ENOSPC })
	if _, err := atMost(1, "it", full).Write([]byte{0}); !errors.Is(err, fault.Unavailable) {
		t.Errorf("it gives %v", err)
	}
}

func TestOnlyAPodThatLacksRoomIsWaitedFor(t *testing.T) {
	t.Parallel()
	const quota = `pods "x" is forbidden: exceeded quota: q, requested: pods=1,requests.cpu=1, used: pods=0,requests.cpu=%s, limited: pods=0,requests.cpu=1`
	unscheduled := func(why string) (s sighting) {
		s.pod.Status.Conditions = []condition{{"PodScheduled", "False", remark{"Unschedulable", why}}}
		return s
	}
	unpulled := func(event string) sighting {
		s := sighting{lastEvent: remark{Reason: event}}
		must(t, json.Unmarshal([]byte(`{"status": {"containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]}}`), &s.pod))
		return s
	}
	for _, c := range []struct {
		seen sighting
		want time.Duration
	}{
		{sighting{}, unlimited},
		{unscheduled("0/1 nodes are available: 1 Insufficient memory."), unlimited},
		{unscheduled("0/1 nodes are available: 1 node(s) had untolerated taint(s)."), scaleUpTime},
		{sighting{lastEvent: remark{"FailedCreate", fmt.Sprintf(quota, "500m")}}, unlimited},
		{sighting{lastEvent: remark{"FailedCreate", fmt.Sprintf(quota, "0")}}, 0},
		{sighting{lastEvent: remark{"FailedCreate", `pods "x" is forbidden: violates PodSecurity "baseline:latest"`}}, 0},
		{sighting{lastEvent: remark{"FailedCreate", `pods "x" is forbidden: status unknown for quota: q, resources: pods`}}, scaleUpTime},
		{unpulled("Failed"), hiccupTime},
		{unpulled("Pulling"), unlimited},
		{sighting{lastEvent: remark{"FailedCreatePodSandBox", "can't set `spec.hostUsers: false`, runtime does not support user namespaces"}}, 0},
	} {
		if got := c.seen.hindrance(); got.patience != c.want {
			t.Errorf("%+v may last %v, want %v", got, got.patience, c.want)
		}
	}
}

func TestAnEvictedPodIsLost(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{"status": {"phase": "Running"}}`:                                                                                "",
		`{"status": {"phase": "Failed", "reason": "Evicted", "message": "low on memory"}}`:                                "Evicted: low on memory",
		`{"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}}`: "PreemptionByScheduler",
	} {
		var seen sighting
		must(t, json.Unmarshal([]byte(text), &seen.pod))
		if got := seen.loss(); got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestAKubeconfigTakesNothingFromTheProject(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	project := root + "/project"
	write := func(path, text string) {
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)))
	}
	plugin := func(token string) string {
		return "#!/bin/sh\necho '" + `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "` + token + `"}}'`
	}
	write(root+"/bin/plugin", plugin("own"))
	write(project+"/plugin", plugin("planted"))
	write(project+"/token", "planted")
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%q", r.Header.Get("Authorization"))
	}))
	defer server.Close()
	t.Chdir(project)
	t.Setenv("PATH", project+":"+root+"/bin:"+os.Getenv("PATH"))
	host := hooks.Runner{Dir: t.TempDir(), AgentsWrite: func(path string) bool { return pathkind.Within(path, project) }}

	const exec = "exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, "
	for _, c := range []struct{ file, user, want string }{
		{"../config", exec + "command: plugin}", "Bearer own"},
		{"../config", exec + "command: sh, args: [-c, 'plugin']}", "Bearer own"},
		{"../config", exec + "command: sh, args: [./plugin]}", "getting credentials"},
		{"../config", exec + "command: ./project/plugin}", "move that file out"},
		{"../config", exec + "command: plugin, env: [{name: PYTHONPATH, value: " + project + "}]}", "move that file out"},
		{"../config", "tokenFile: project/token", "move that file out"},
		{"config", "token: own", "move that file out"},
	} {
		write(c.file, fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n"+
			"clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]\nusers: [{name: u, user: {%s}}]\n", server.URL, c.user))
		t.Setenv("KUBECONFIG", c.file)
		var got string
		s, err := connect(Options{}, host)
		if err == nil {
			err = s.call(t.Context(), http.MethodGet, s.address, nil, &got)
		}
		if text := fmt.Sprint(got, err); !strings.Contains(text, c.want) {
			t.Errorf("%s with %s gives %s, want %q", c.file, c.user, text, c.want)
		}
	}
}
