package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

func summarise(trial wire.Trial) string {
	summary := string(trial.State) + trial.Note
	if trial.ExitCode != nil {
		summary += fmt.Sprint(" ", *trial.ExitCode)
	}
	for i, list := range []wire.Paths{trial.Created, trial.Changed, trial.Deleted} {
		for _, path := range list.First {
			summary += " " + "+~-"[i:i+1] + path
		}
	}
	return summary
}

func (s *site) try(view *View, script string) wire.Trial {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	defer s.expectNoLeftovers()
	return s.Rehearse(ctx, view, s.bash(view, script))
}

func (s *site) expectTrial(view *View, script, want string) {
	s.Helper()
	if got := summarise(s.try(view, script)); got != want {
		s.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func (s *site) expectNoLeftovers() {
	s.Helper()
	s.eventually(func() bool {
		left, _ := os.ReadDir(s.host.trialsFolder())
		return len(left) == 0
	}, "a trial's folder was left behind")
}

// startTrial returns once script has run, and the trial waits.
func (s *site) startTrial(ctx context.Context, script string) <-chan wire.Trial {
	s.Helper()
	stdin, input, err := os.Pipe()
	s.must(err)
	s.Cleanup(func() { stdin.Close(); input.Close() })
	process := s.bash(s.view, script+"; touch ~/waiting; read")
	process.Stdin = stdin
	result := make(chan wire.Trial, 1)
	go func() { result <- s.Rehearse(ctx, s.view, process) }()
	s.eventually(func() bool {
		marks, _ := filepath.Glob(s.host.trialsFolder() + "/*/engine/views/*/*/upper/waiting")
		return len(marks) > 0
	}, "the trial did not start")
	return result
}

func TestTrialListsChangesAndMakesNone(t *testing.T) {
	s := newSite(t, "mkdir -p dir ~/.npm/_cacache ../apart; echo one | tee same edited dir/a dir/b ../outside/old ../apart/single")
	view := s.viewOf(Wants{Write: []string{"../outside", "../apart/single"}, Cache: []string{"npm"}})
	s.expect(view, "echo one | tee /tmp/old ~/old >/dev/null", "")
	snapshot := fmt.Sprintf("find . ../outside ../apart ~ %[1]s/tmp %[1]s/home -printf '%%p %%m %%s %%T@\n'", s.dir)
	before := s.onHost(snapshot)
	s.expectTrial(view, `set -e; touch same; echo two | tee edited new /tmp/new ~/new ~/.npm/_cacache/new ../apart/single; rm -r dir /tmp/old ~/old ../outside/old; exit 3`,
		fmt.Sprintf("done 3 +new +/tmp/new ~edited ~%[1]s/apart/single -dir/a -dir/b -%[1]s/outside/old -/tmp/old", s.top))
	if after := s.onHost(snapshot); after != before {
		t.Errorf("the files were\n%s\nand are\n%s", before, after)
	}
	s.expect(view, "ls ~/.npm/_cacache", "")

	if created := s.try(view, "touch /tmp/z file{001..150}").Created; created.Count != 151 || len(created.First) != 100 || created.First[99] != "file100" {
		t.Errorf("got %+v", created)
	}
}

func TestTrialHasNoSecretsWhateverWasGranted(t *testing.T) {
	testenv.Program(t, "git", "git")
	s := newSite(t, "git init -q; git remote add origin https://user:made-up@example.com/r; echo made-up | tee .env .env.local ../.env ../outside/.env ../outside/plain")
	secrets := []string{".env", ".env.local", "../.env", "../outside/.env", ".git/config"}
	view := s.viewOf(Wants{Read: append([]string{"../outside"}, secrets...), Write: []string{".env.local"}})
	script := "grep -l made-up ../outside/plain " + strings.Join(secrets, " ") + " | wc -l"
	s.expect(view, script, "6")
	s.expectTrial(view, "touch read-$("+script+")", "done 0 +read-1")
}

func TestTrialKeepsSteeringFilesAndHoldsNothing(t *testing.T) {
	s := newSite(t, "mkdir sub; touch sub/AGENTS.md")
	neighbour := s.start(s.view, "read; true")
	s.expectTrial(s.view, "echo new >.envrc; echo new >sub/AGENTS.md || mv sub moved", "done 1 +.envrc")
	if outcome := neighbour.expect(""); len(outcome.Held) > 0 {
		t.Errorf("held %v", outcome.Held)
	}
	s.expectTrial(s.viewOf(Wants{Write: []string{"sub/AGENTS.md"}}), "echo new >sub/AGENTS.md", "done 0 ~sub/AGENTS.md")
	s.onHost("test ! -s sub/AGENTS.md")
}

func TestTrialReachesNoServerOrPipe(t *testing.T) {
	testenv.Program(t, "/usr/bin/python3", "python3")
	s := newSite(t, "")
	s.start(s.view, serve).await("listening")
	neighbour := s.start(s.view, `mkfifo pipe /tmp/pipe; exec 3<>pipe 4<>/tmp/pipe; echo open; read
		echo own >&3; echo own >&4; head -1 <&3; head -1 <&4`).await("open")
	s.expectTrial(s.view, "set -e; reached=$("+dial+"); touch reached-$reached; echo leak 1<>pipe; echo leak 1<>/tmp/pipe", "done 0 +reached-")
	neighbour.expect("open\nown\nown")
}

func TestTrialReachesNoPipeInAFolderThatItOnlyReads(t *testing.T) {
	s := newSite(t, "mkdir ../outside/open; echo shown >../outside/file")
	neighbour := s.start(s.viewOf(Wants{Write: []string{"../outside"}}), "mkfifo ../outside/pipe; exec 3<>../outside/pipe; echo open; read; echo own >&3; head -1 <&3").await("open")
	view := s.viewOf(Wants{Read: []string{"../outside"}, Write: []string{"../outside/open"}})
	s.expectTrial(view, "cd ../outside; echo leak 1<>pipe; touch new open/$(cat file)", "done 1 +"+s.top+"/outside/open/shown")
	neighbour.expect("open\nown")
}

func TestTrialIsCutShortAndHoldsUpNoCommand(t *testing.T) {
	s := newSite(t, "touch old")
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	result := s.startTrial(deadlined{ctx}, "rm old")
	s.expect(s.view, "ls", "old")
	s.must(s.Warm(t.Context(), s.view)) // which must not take it for a leftover
	cancel(nil)
	if got := summarise(<-result); got != "cut_short -old" {
		t.Errorf("got %q", got)
	}
	s.expectNoLeftovers()
}

// deadlined is a context whose time runs out when the test says so.
type deadlined struct{ context.Context }

func (d deadlined) Err() error {
	if d.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestTrialEndsWhenThePersonSavesASecret(t *testing.T) {
	s := newSite(t, "")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	result := s.startTrial(ctx, "true")
	s.onHost("echo key >.env")
	if got := summarise(<-result); got != "cut_short" || ctx.Err() != nil {
		t.Errorf("got %q, and %v", got, ctx.Err())
	}
	s.onHost("test -f .env")
	s.expectNoLeftovers()
}

func TestTrialIsBounded(t *testing.T) {
	s := newSite(t, "")
	s.expectTrial(s.view, "truncate -s 2G large; test ! -s large", "done 0 +large")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	// The margin is for what others free meanwhile.
	trial := s.Rehearse(ctx, s.view, s.bash(s.view, "for i in {1..12}; do dd if=/dev/zero of=$HOME/$i bs=1M count=256 || exit; done; sleep 300"))
	if got := summarise(trial); got != "cut_short" || ctx.Err() != nil {
		t.Errorf("got %q, and %v", got, ctx.Err())
	}
	s.expectTrial(s.view, "cd; deep=$(printf 'n\\xff/%.0s' {1..200}); mkdir -p $deep; chmod 0 $deep n?", "done 0")
}

func TestTrialCannotReserveSpace(t *testing.T) {
	testenv.Program(t, "/usr/bin/python3", "python3")
	s := newSite(t, "")
	// The requests are FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE.
	const reserve = `touch /tmp/f; fallocate -n -l 1M /tmp/f; python3 -c '
import contextlib, fcntl, os, struct
for request in 0x40305828, 0x4030582a, 0x40305839:
    with contextlib.suppress(OSError):
        fcntl.ioctl(os.open("/tmp/f", os.O_WRONLY), request, struct.pack("hhqq24x", 0, 0, 0, 1 << 20))
assert os.stat("/tmp/f").st_blocks < 1024
os.posix_fallocate(os.open("/tmp/f", os.O_RDWR), 0, 4096)
assert os.isatty(os.openpty()[1])'`
	s.expectTrial(s.view, reserve, "done 0 +/tmp/f")
}

func TestTrialShortensLongPaths(t *testing.T) {
	s := newSite(t, "")
	created := s.try(s.view, "deep=first/$(printf '%0200d/' {1..10}); mkdir -p $deep; touch $deep/last").Created.First
	if len(created) != 1 || len(created[0]) > maxNameBytes+len("…") || !strings.HasPrefix(created[0], "first/") || !strings.HasSuffix(created[0], "/last") {
		t.Errorf("got %q", created)
	}
}

// slowEngine runs out of time once it has told so many changes.
type slowEngine struct {
	engine.Engine
	told   int
	timeUp func()
}

type slowSpace struct {
	engine.Space
	engine.Layered
	slow slowEngine
}

func (e slowEngine) Open(ctx context.Context, dir string) (engine.Space, error) {
	space, err := e.Engine.Open(ctx, dir)
	layered, _ := space.(engine.Layered)
	return slowSpace{space, layered, e}, err
}

func (s slowSpace) Changes(ctx context.Context, dir string, report func(engine.Change)) error {
	left := s.slow.told
	return s.Layered.Changes(ctx, dir, func(change engine.Change) {
		if left--; left >= 0 {
			report(change)
			return
		}
		s.slow.timeUp()
		<-ctx.Done()
	})
}

func TestTrialSaysThatItsListIsIncomplete(t *testing.T) {
	for told, want := range []wire.TrialState{wire.TrialUnavailable, wire.TrialCutShort} {
		s := newSite(t, "touch a b")
		ctx, cancel := context.WithCancel(t.Context())
		s.host.engine = slowEngine{s.host.engine, told, cancel}
		if trial := s.Rehearse(ctx, s.view, s.bash(s.view, "rm a b")); trial.State != want || trial.Deleted.Count != told || !strings.Contains(trial.Note, "incomplete") {
			t.Errorf("after %d changes, got %+v", told, trial)
		}
		s.expectNoLeftovers()
	}
}

func TestTrialLeftoversAreClearedLater(t *testing.T) {
	s := newSite(t, "")
	left := s.host.trialsFolder() + "/1/work"
	s.onHost(fmt.Sprintf("mkdir -p %[1]s/shut; chmod 0 %[1]s", left))
	s.must(s.Warm(t.Context(), s.view))
	s.expectNoLeftovers()
}

// plainEngine has none of the optional interfaces.
type plainEngine struct{ engine.Engine }

func (e plainEngine) Open(ctx context.Context, dir string) (engine.Space, error) {
	space, err := e.Engine.Open(ctx, dir)
	return struct{ engine.Space }{space}, err
}

func TestTrialSaysWhyItIsUnavailable(t *testing.T) {
	s := newSite(t, "touch old")
	s.host.engine = plainEngine{s.host.engine}
	s.expectTrial(s.view, "rm old", "unavailablethe command could not be tried: this engine cannot tell what a command changes")
	s.onHost("test -f old")
}
