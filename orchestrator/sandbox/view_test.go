package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

const denied, frozen = "Permission denied", "Read-only file system"

func TestReadOnlySeesTheSameFilesAndWritesNone(t *testing.T) {
	s := newSite(t, "mkdir -p ~/.npm/_cacache; echo one >file; echo key >.env; touch AGENTS.md ../single")
	view := s.viewOf(Wants{Write: []string{"../outside", "../single"}, Cache: []string{"npm"}})
	places := []string{"file", "/tmp/file", "~/file", "~/.npm/_cacache/file", "../outside/file", "../single"}
	s.must(s.Warm(t.Context(), view))
	s.refused(view.ReadOnly(), "cat /tmp/file", "No such file")
	for _, round := range []string{"first", "second"} {
		s.expect(view, fmt.Sprintf("echo %s | tee %s >/dev/null", round, strings.Join(places, " ")), "")
		s.expect(view.ReadOnly(), "sort "+strings.Join(places, " ")+" | uniq -c | xargs", "6 "+round)
	}
	for _, place := range places {
		if hint := s.refused(view.ReadOnly(), "chmod +x "+place, frozen); hint != "" {
			t.Errorf("%s: the hint is %q, but no grant would help", place, hint)
		}
	}
	s.refused(s.viewOf(Wants{Write: []string{"AGENTS.md"}}).ReadOnly(), "cat /tmp/file && chmod +x AGENTS.md", frozen)
	if hint := s.refused(view.ReadOnly(), "cat .env", denied); !strings.Contains(hint, "secret file") {
		t.Errorf("the hint is %q", hint)
	}
}

func TestReadOnlyHasScratchSpace(t *testing.T) {
	testenv.Program(t, "git", "git")
	s := newSite(t, "echo one >file; echo key >.env; "+commitAll+"; echo two >file")
	view := s.view.ReadOnly()
	s.expect(view, "seq 200000 | sort -S 64K -rn | head -1", "200000")
	s.expect(view, "wc -l <<END\n$(seq 100000)\nEND", "100000")
	s.expect(view, "git status --short; git diff | tail -1; git log --format=%s; diff <(echo a) <(echo a)", "M file\n+two\nfirst")
	if outcome := s.expect(view, "mktemp >/dev/null && echo report >"+engine.ReportPath, ""); string(outcome.Report) != "report\n" {
		t.Errorf("the report is %q", outcome.Report)
	}
	s.expect(view, "ls -A $TMPDIR", "")
}

// serve is a script that answers on the workspace's loopback and at two sockets.
const serve = `exec python3 -c '
import socket, sys
held = [socket.create_server(("127.0.0.1", 8000))] + [socket.create_server(at, family=socket.AF_UNIX) for at in ("socket", "/tmp/socket")]
print("listening", flush=True)
sys.stdin.read()'`

// dial is a script that names those of serve's addresses that it reaches.
const dial = `python3 -c '
import socket
for name, family, at in ("loopback", socket.AF_INET, ("127.0.0.1", 8000)), ("project", socket.AF_UNIX, "socket"), ("tmp", socket.AF_UNIX, "/tmp/socket"):
    try:
        socket.socket(family).connect(at)
        print(name)
    except OSError:
        pass'`

func TestReadOnlyReachesNoServer(t *testing.T) {
	testenv.Program(t, "/usr/bin/python3", "python3")
	s := newSite(t, "")
	s.start(s.view, serve).await("listening")
	s.expect(s.view, dial, "loopback\nproject\ntmp")
	s.expect(s.view.ReadOnly(), dial, "")
}

func TestReadOnlyReachesNoNamedPipe(t *testing.T) {
	s := newSite(t, "mkdir -p ~/.npm/_cacache")
	view := s.viewOf(Wants{Cache: []string{"npm"}, Write: []string{"../outside"}})
	for _, dir := range []string{".", "/tmp", "~", "~/.npm/_cacache", "../outside"} {
		// The neighbour keeps a line in each pipe, so that nothing blocks.
		fill := `mkdir -p %[1]s/%[2]s; mkfifo %[1]s/%[2]s/pipe; exec {fd}<>%[1]s/%[2]s/pipe; echo line >&$fd; echo %[2]s; read; `
		neighbour := s.start(view, fmt.Sprintf(fill, dir, "early")+fmt.Sprintf(fill, dir, "late/deep")+
			fmt.Sprintf("ln %[1]s/early/pipe %[1]s/link; echo linked; read; head -1 <&$fd", dir)).await("early")
		s.refused(view.ReadOnly(), "head -1 "+dir+"/early/pipe", denied)
		s.refused(view.ReadOnly(), "echo >"+dir+"/early/pipe", denied)

		reader := s.start(view.ReadOnly(), fmt.Sprintf(`for pipe in %[1]s/late/deep/pipe %[1]s/link; do
			until test -c $pipe; do sleep 0.01; done; ! head -1 $pipe 2>/dev/null || exit; done`, dir))
		_, err := neighbour.input.WriteString("\n\n")
		s.must(err)
		reader.expect("")
		neighbour.expect("early\nlate/deep\nlinked\nline")
		s.expect(view, "rm -r "+dir+"/{early,late,link}; mkdir "+dir+"/early; echo plain >"+dir+"/early/pipe", "")
		s.expect(view.ReadOnly(), "cat "+dir+"/early/pipe", "plain")
	}
}

func TestReadOnlyReachesNoPipeInAFolderThatCannotBeListed(t *testing.T) {
	s := newSite(t, "")
	s.expect(s.view, "mkdir /tmp/shut; mkfifo /tmp/shut/pipe; chmod 100 /tmp/shut", "")
	s.expect(s.view.ReadOnly(), "! test -p /tmp/shut/pipe", "")
	s.expect(s.view, "chmod 700 /tmp/shut; echo plain >/tmp/shut/file", "")
	s.expect(s.view.ReadOnly(), "! test -p /tmp/shut/pipe && cat /tmp/shut/file", "plain")
}

func TestReadOnlyLeavesThePersonsNewFilesInPlace(t *testing.T) {
	s := newSite(t, "echo old >.env")
	reader := s.start(s.view.ReadOnly(), "read; for file in .env new/.env; do until test -c $file; do sleep 0.01; done; done; cat AGENTS.md")
	s.onHost("echo new >saved; mv saved .env; mkdir new; echo new >new/.env; echo mine >AGENTS.md")
	if outcome := reader.expect("mine"); len(outcome.Held) > 0 {
		t.Errorf("held %v", outcome.Held)
	}
	s.onHost("test -f .env; test -f new/.env; test -f AGENTS.md")
}

func TestOpeningIsForOneCommand(t *testing.T) {
	s := newSite(t, "echo key | tee .env .env.local; touch AGENTS.md")
	s.must(s.Warm(t.Context(), s.view))
	warm := slices.Clone(s.pools)
	if len(warm) != 2 || s.view.ReadOnly() != s.view.ReadOnly().ReadOnly() {
		t.Fatalf("got %d pools, want one for the view and one for its read-only form", len(warm))
	}
	secret := []string{s.project + "/.env"}
	for _, view := range []*View{s.view.Opening(secret, nil).ReadOnly(), s.view.ReadOnly().Opening(secret, nil)} {
		s.expect(view, "cat .env", "key")
		s.refused(view, "touch new", frozen)
		s.refused(view, "cat .env.local", denied)
	}
	if hint := s.refused(s.view.Opening(secret, nil), "echo >.env", frozen); !strings.Contains(hint, `".env" is read-only`) {
		t.Errorf("the hint is %q", hint)
	}
	s.expect(s.view.Opening(nil, []string{s.project + "/AGENTS.md"}), "echo new >AGENTS.md", "")
	for i := range 40 { // more than the guard keeps plans for
		name := fmt.Sprintf("%s/outside/%d", s.top, i)
		s.must(os.WriteFile(name, []byte("shown"), 0o600))
		s.expect(s.view.Opening([]string{name}, nil), "cat "+name, "shown")
	}
	s.refused(s.view, "echo >AGENTS.md", frozen)
	s.refused(s.view.ReadOnly(), "cat .env", denied)
	if !slices.Equal(s.pools, warm) {
		t.Error("the warm pools were replaced")
	}
}
