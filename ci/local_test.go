package ci

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// A site is a throwaway home with one repository, and a Runner.
type site struct {
	*testing.T
	root, project string
	runner        *LocalRunner
}

func newSite(t *testing.T) *site {
	t.Helper()
	testenv.Containers(t)
	testenv.Program(t, "git", "git")
	root, err := filepath.EvalSymlinks(t.TempDir())
	s := &site{T: t, root: root, project: root + "/project"}
	s.must(err)
	t.Setenv("HOME", root+"/home")
	t.Setenv("KOLONI_HOME", root+"/koloni")
	s.must(os.Mkdir(s.project, 0o700))
	s.sh("git init -q && echo text >README && mkdir .koloni ../home")
	s.commit("")
	dirs, err := config.FindDirs()
	s.must(err)
	o, err := orchestrator.New(orchestrator.Options{Dirs: dirs})
	s.must(err)
	t.Cleanup(func() { s.must(o.Close()) })
	s.runner = Local(o)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) sh(line string) {
	s.Helper()
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir = s.project
	if printed, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("%s: %v: %s", line, err, printed)
	}
}

func (s *site) commit(settings string) {
	s.Helper()
	s.must(os.WriteFile(config.ProjectFile(s.project), []byte(settings), 0o600))
	s.sh("git add -A && git -c user.name=Test -c user.email=test@example.com -c maintenance.auto=false commit -q --allow-empty -m Settings")
}

// An act is one thing that an agent does with its token.
type act func(ctx context.Context, o *orchestrator.Orchestrator, agent orchestrator.Caller) error

func executes(request wire.NewCommand) act {
	return func(ctx context.Context, o *orchestrator.Orchestrator, agent orchestrator.Caller) error {
		_, err := o.Execute(ctx, agent, request)
		return err
	}
}

// asAgent runs a task that trusts HEAD.
func (s *site) asAgent(task wire.Task, acts ...act) wire.TaskReport {
	s.Helper()
	task.Base = "HEAD"
	report, err := s.runner.follow(s.Context(), nil, Job{Task: task, Project: s.project}, doing(s.Context(), func(ctx context.Context, t *turn) (int, error) {
		agent, err := t.o.Authenticate(t.info.Token)
		for _, act := range acts {
			if err == nil {
				err = act(ctx, t.o, agent)
			}
		}
		return 0, err
	}))
	s.must(err)
	return report
}

func TestARefusalsLinesAllowIt(t *testing.T) {
	s := newSite(t)
	s.sh("echo outside >../outside")
	t.Setenv("WANTED", "made-up-Zq81Lk27Pw")
	acts := []act{
		executes(wire.NewCommand{Command: "echo 1 >.envrc; git clean -fq", Write: []string{".envrc"}}),
		func(ctx context.Context, o *orchestrator.Orchestrator, agent orchestrator.Caller) error {
			_, err := o.ReadFile(ctx, agent, wire.ReadFile{Path: s.root + "/outside"})
			return err
		},
		func(ctx context.Context, o *orchestrator.Orchestrator, agent orchestrator.Caller) error {
			_, err := o.RequestNetwork(ctx, agent, wire.NetworkRequest{Host: "db.example", Port: 5432, Tunnel: true})
			return err
		},
		func(ctx context.Context, o *orchestrator.Orchestrator, agent orchestrator.Caller) error {
			_, err := o.RequestSecret(ctx, agent, wire.SecretRequest{Name: "WANTED", Host: "api.example"})
			return err
		},
	}
	first := s.asAgent(wire.Task{}, append(acts, acts[1])...)
	if first.Outcome != wire.OutcomePassed || len(first.Refused) != len(acts) || first.Refused[1].Times != 2 {
		t.Fatalf("got %+v", first)
	}
	var lines string
	for _, refusal := range first.Refused {
		lines += refusal.Allow
	}
	s.commit(lines)
	if second := s.asAgent(wire.Task{}, acts...); len(second.Refused) > 0 || second.Commands != 1 {
		t.Errorf("with\n%s\ngot %+v", lines, second)
	}
}

func TestAnAgentMayDeleteFilesAndRunOnlySoManyCommands(t *testing.T) {
	s := newSite(t)
	deletes, pushes := executes(wire.NewCommand{Command: "rm -rf README"}), executes(wire.NewCommand{Command: "git push --force"})
	r := s.asAgent(wire.Task{MaxCommands: 2}, deletes, pushes)
	if r.Outcome != wire.OutcomePassed || len(r.Changed) != 1 || len(r.Refused) != 1 || r.Refused[0].Rule != "harmful" || r.Refused[0].Allow != "" {
		t.Errorf("got %+v", r)
	}
	if r = s.asAgent(wire.Task{MaxCommands: 2}, deletes, pushes, deletes); r.Outcome != wire.OutcomeFailed || r.Commands != 1 || !strings.Contains(r.Reason, "limit of 2 commands") {
		t.Errorf("got %+v", r)
	}
}

func TestWorkThatCannotLandIsNotVerified(t *testing.T) {
	s := newSite(t)
	r, err := s.runner.Run(t.Context(), Job{
		Project: s.project, Task: wire.Task{Program: []string{"true"}, Checks: []string{"true"}}, Landing: func(wire.TaskReport) error { return os.ErrClosed },
	})
	if err == nil || len(r.Checks) != 1 || r.Verified || r.Outcome != wire.OutcomeFailed {
		t.Errorf("got %+v, and %v", r, err)
	}
}

func TestAFinishedJobLeavesNothingInTheProcess(t *testing.T) {
	s := newSite(t)
	run := func(jobs int) (goroutines, files int) {
		ended := make(chan error)
		for range jobs {
			go func() {
				r, err := s.runner.Run(t.Context(), Job{Project: s.project, Task: wire.Task{Program: []string{"touch", "a"}, Checks: []string{"true"}}})
				if err == nil && r.Outcome != wire.OutcomePassed {
					err = fmt.Errorf("got %+v", r)
				}
				ended <- err
			}()
		}
		for range jobs {
			s.must(<-ended)
		}
		return inUse()
	}
	const jobs = 4
	goroutines, files := run(1)
	nowGoroutines, nowFiles := run(jobs)
	// The record keeps more connections after it has been busy.
	for deadline := time.Now().Add(time.Minute); nowGoroutines >= goroutines+jobs || nowFiles >= files+3*jobs; nowGoroutines, nowFiles = inUse() {
		if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
			t.Fatalf("%d goroutines and %d files became %d and %d", goroutines, files, nowGoroutines, nowFiles)
		}
	}
}

func inUse() (goroutines, files int) {
	open, _ := os.ReadDir("/dev/fd")
	return runtime.NumGoroutine(), len(open)
}

func TestRefusalsAndTranscriptsAreBounded(t *testing.T) {
	var refused refusals
	kept := new(transcript)
	for i := range 2 * mostRefusals {
		refused.add(wire.Refusal{Action: fmt.Sprint(i), Times: 1})
		kept.note("note", strings.Repeat("x", 100<<10))
	}
	if list := refused.list(); len(list) != mostRefusals+1 || list[mostRefusals].Times != mostRefusals {
		t.Errorf("got %d refusals", len(list))
	}
	var text strings.Builder
	if err := kept.end(&text, newReport("name")); err != nil || text.Len() > mostTranscriptBytes+1000 || !strings.Contains(text.String(), `"left_out":`) {
		t.Errorf("got %d bytes, and %v", text.Len(), err)
	}
}

func TestNoLandingIsNotedWithoutItsTranscript(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir ../out")
	job := Job{Project: s.project, Exports: Exports{Transcript: s.root + "/out/transcript"}, Landing: func(wire.TaskReport) error {
		t.Error("a landing was noted")
		return nil
	}}
	report, err := s.runner.follow(s.Context(), nil, job, doing(s.Context(), func(context.Context, *turn) (int, error) {
		s.sh("rm -r ../out && touch ../out")
		return 0, nil
	}))
	if err == nil || report.Branch != "" {
		t.Errorf("got %+v and %v", report, err)
	}
}
