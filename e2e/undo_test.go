package e2e

import (
	"net/http"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/filelock"
)

func (a *agent) endForUndo() {
	a.t.Helper()
	must(a.t, errorOf(a.person.EndTurn(a.t.Context(), a.turn.ID)))
}

func (u *user) undo(args ...string) (done wire.Undone) {
	u.t.Helper()
	u.koloni(append([]string{"undo", "--json"}, args...)...).ok().decode(&done)
	return done
}

func (u *user) checkpoints(name string) (list []wire.Checkpoint, causes []string) {
	u.t.Helper()
	var page wire.Page[wire.Checkpoint]
	u.koloni("undo", name, "--list", "--json").ok().decode(&page)
	for _, c := range page.Items {
		causes = append(causes, c.Cause)
	}
	return page.Items, causes
}

func TestUndoInPlaceKeepsWhatThePersonDid(t *testing.T) {
	u := newUser(t)
	u.write("untracked", "only here\r\n\x00")
	u.write("README", "uncommitted\n")
	u.write("shared", "1\n2\n3\n4\n5\n")
	u.write("clash", "old\n")
	c := u.up()
	a := c.newAgent()
	a.runUnseen("rm untracked; echo agent >>README; echo new >third; sed -i s/1/agent/ shared; echo agent >clash").ok()
	u.koloni("undo", "project").exits(wire.ExitFailed).says("live turn", a.turn.ID)
	a.endForUndo()
	u.write("mine", "afterwards\n")
	u.sh("sed -i s/5/mine/ shared; echo mine >clash").ok()
	gitBefore := u.sh("find .git -type f | sort | xargs cat | cksum").ok().stdout

	u.koloni("undo", "project").exits(1).shows("Taken back (4)", "clash: it was also changed", "To undo this: koloni undo project --to cp_")
	u.sh("cat untracked README shared clash mine; test ! -e third").ok().prints("only here\r\n\x00uncommitted\n1\n2\n3\n4\nmine\nmine\nafterwards\n")
	u.sh("find .git -type f | sort | xargs cat | cksum").prints(gitBefore)

	// It is undone with no controller too.
	c.signal(syscall.SIGTERM)
	c.wait()
	list, _ := u.checkpoints("project")
	u.undo("project", "--to", list[len(list)-2].ID)
	u.sh("cat README third shared; test ! -e untracked").ok().prints("uncommitted\nagent\nnew\nagent\n2\n3\n4\nmine\n")
}

func TestAHarmfulCommandGetsACheckpointOrDoesNotRun(t *testing.T) {
	u := newUser(t)
	u.sh("rm -rf .git").ok()
	a := u.up().newAgent()
	a.run("mkdir made; echo work >made/f").ok()
	remove := func() outcome {
		r := a.send("rm -rf made")
		if r.raisesCard() {
			return r.allow()
		}
		return r.wait()
	}
	list := u.koloniHome + "/state/workspaces/" + a.workspace.ID + "/checkpoints/list.json"
	whole := u.read(list)
	u.write(list, "{")
	remove().exits(wire.ExitFailed).says("could not be undone")
	u.write(list, whole)
	u.read("made/f")
	id := remove().ok().action.ID
	a.endForUndo()

	taken, causes := u.checkpoints("project")
	if !slices.Equal(causes, []string{"turn-start", "harmful", "turn-end"}) || taken[1].Command != id {
		t.Fatalf("the checkpoints are %+v", taken)
	}
	u.undo("project", "--to", taken[1].ID)
	u.sh("cat made/f").prints("work\n")
}

func TestUndoStopsCommandsInTheBackground(t *testing.T) {
	u := newUser(t)
	a := u.up().newAgent()
	sleep := longSleep()
	a.run("touch made").ok()
	a.run(wire.NewCommand{Command: sleep, Background: true})
	eventually(t, "it runs", func() bool { return processRuns(sleep) })
	a.endForUndo()
	if done := u.undo("project"); done.Stopped != 1 || processRuns(sleep) || u.exists("made") {
		t.Fatalf("after %+v, the command or its file is still there", done)
	}
}

func TestUndoRefusals(t *testing.T) {
	u := newUser(t)
	c := u.up()
	u.inside("rm -rf README").ok()
	u.koloni("undo", "project").exits(wire.ExitFailed).says("plain koloni run")
	u.sh("find $KOLONI_HOME ! -readable -prune -o -name checkpoints -print").ok().prints("")

	a := c.newAgent()
	a.endForUndo()
	u.koloni("undo").exits(wire.ExitFailed).says("needs a workspace's name")
	u.koloni("undo", "project").exits(wire.ExitFailed).says("no turn left")
	u.koloni("undo", "project", "--to", "cp_x").exits(wire.ExitFailed).says("no checkpoint", "--list")
	key, err := c.person.CreateKey(t.Context(), wire.NewKey{Name: "robot", Role: wire.RoleOrchestrator, Projects: []string{u.project}})
	must(t, err)
	requireStatus(t, errorOf(c.person.WithToken(key.Key).Undo(t.Context(), a.workspace.ID, wire.NewUndo{})), http.StatusForbidden, "person")
}

func TestUndoBringsBackNoHeldFile(t *testing.T) {
	u := newUser(t)
	a := u.up().newAgent()
	a.runUnseen("echo x >made; echo 'export X=1' >.envrc")
	a.endForUndo()
	done := u.undo("project")
	u.undo("project", "--to", done.Saved)
	u.sh("test -e made && test ! -e .envrc").ok()
}

func TestCheckpointsKeepNoLentSecret(t *testing.T) {
	for _, crashes := range []bool{false, true} {
		u, value := newUser(t), madeUpSecret()
		c := u.up()
		a := c.newTurn(c.newWorkspace(wire.LevelFullAuto), wire.NewTurn{Grants: byValue(value)})
		a.runUnseen("echo $TOKEN >copy; echo x >made").ok()
		if crashes {
			c.signal(syscall.SIGKILL)
			c.wait()
		} else {
			a.endForUndo()
		}
		u.sh("rm README").ok()
		list, _ := u.checkpoints("project")
		u.koloni("undo", "project", "--to", list[0].ID).ok().shows("copy: it holds a secret")
		requireNoTrace(u, []string{u.koloniHome}, value)
		if u.exists("made") != crashes {
			t.Fatalf("with a crash being %v, the other file was taken back: %v", crashes, !u.exists("made"))
		}
	}
}

func TestUndoAfterACrashInATurn(t *testing.T) {
	u := newUser(t)
	c := u.up()
	c.newAgent().runUnseen("rm README").ok()
	c.signal(syscall.SIGKILL)
	c.wait()
	u.undo("project")
	u.sh("git status --short").ok().prints("")
}

func TestAnUndoThatIsKilledLosesNothing(t *testing.T) {
	u := newUser(t)
	u.sh("mkdir many; cd many; seq 3000 | split -l 1 -a 4").ok()
	c := u.up()
	a := c.newAgent()
	a.runUnseen("rm -r many; echo work >made").ok()
	a.endForUndo()
	c.signal(syscall.SIGTERM)
	c.wait()

	undo := u.start(u.command(binary, "undo", "project"))
	eventually(t, "it has begun", func() bool { return u.exists("many") })
	_ = undo.cmd.Process.Signal(os.Kill) // it may be done
	undo.wait()
	if _, causes := u.checkpoints("project"); causes[len(causes)-1] == wire.CheckpointUndo {
		u.undo("project")
	}
	u.sh("ls -A many | wc -l; cat many/* | diff - <(seq 3000) && test ! -e made").ok().prints("3000\n")
	list, causes := u.checkpoints("project")
	u.undo("project", "--to", list[slices.Index(causes, wire.CheckpointUndo)].ID)
	u.sh("cat made; test ! -e many").ok().prints("work\n")
}

func TestUndoOnABranchTakesBackCommits(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		on := func(line string) outcome { return u.inside(line, "-w", "fix").ok() }
		on("echo 1 >first; git add .; git commit -qm First")
		second := on("git rm -q README; echo 2 >second; git add .; git commit -qm Second; echo 3 >third; git rev-parse HEAD").stdout[:40]
		on("git status; git log")
		done := u.undo("fix")
		if !slices.Equal(done.Changed, []string{"README", "second", "third"}) {
			t.Fatalf("it changed %q", done.Changed)
		}
		on("git log --format=%s; git status --short; ls; ! git cat-file -e " + second).prints("First\nStart\nREADME\nfirst\n")
		u.undo("fix", "--to", done.Saved)
		on("git cat-file -e " + second + "; git fsck --no-dangling 2>&1; ls").prints("first\nsecond\nthird\n")
		u.sh("git status --short; ls").prints("README\n")
	})
}

func TestAMergeAfterAnUndoRevertsAndRepeatsNothing(t *testing.T) {
	u := newUser(t)
	on := func(line string) { u.inside(line, "-w", "fix").ok() }
	u.write("notes", "private\n")
	on("echo 1 >kept; git add .; git commit -qm Kept")
	on("echo 2 >merged; git add .; git commit -qm Merged")
	u.koloni("merge", "fix").ok()
	u.sh("echo person >README; git commit -qam Person").ok()
	u.koloni("update", "fix").ok()
	if done := u.undo("fix"); !slices.Equal(done.Changed, []string{"README", "merged"}) {
		t.Fatalf("it changed %q", done.Changed)
	}
	on("echo 3 >later; git add .; git commit -qm Later")
	u.koloni("merge", "fix").ok()
	u.sh("git log --format=%s; cat README kept merged later; git status --short").prints("Later\nPerson\nMerged\nKept\nStart\nperson\n1\n2\n3\n?? notes\n")
}

func TestABranchsLastCheckpointHoldsUpOnlyWhatComesNext(t *testing.T) {
	u := newUser(t)
	c := u.up()
	workspace, err := c.person.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: u.project, Name: "fix", Level: wire.LevelFullAuto})
	must(t, err)
	a := c.newTurn(workspace, wire.NewTurn{})
	a.runUnseen("echo 1 >made").ok()
	u.sh("echo person >README; git commit -qam Person").ok()
	unlock, err := filelock.Lock(t.Context(), u.koloniHome+"/state/workspaces/"+workspace.ID+"/checkpoints")
	must(t, err)
	unlock = sync.OnceFunc(unlock)
	defer unlock()
	a.endForUndo()
	update := u.start(u.command(binary, "update", "fix"))
	// An update that did not wait would be done by the end of another.
	u.inside("true", "-w", "other").ok()
	u.koloni("update", "other").ok()
	unlock()
	update.wait().ok()
	list, causes := u.checkpoints("fix")
	if !slices.Equal(causes, []string{"turn-start", "turn-end"}) {
		t.Fatalf("the checkpoints are %q", causes)
	}
	if done := u.undo("fix", "--to", list[1].ID); !slices.Equal(done.Changed, []string{"README"}) {
		t.Fatalf("it changed %q", done.Changed)
	}
}

func TestUndoClearsABlockAndKeepsNothingOfItsTurn(t *testing.T) {
	u, value := newUser(t), madeUpSecret()
	u.inside("echo '*.log' >.gitignore; echo earlier >kept", "-w", "fix").ok()
	u.env = append(u.env, "TOKEN="+value)
	u.inside("echo $TOKEN | tee copy >copy.log; git add .; git commit -qm Leak", "-w", "fix", "--secret", "TOKEN").says("blocked")
	list, _ := u.checkpoints("fix")
	u.koloni("undo", "fix", "--to", list[0].ID).exits(wire.ExitFailed).says("blocked")
	u.koloni("undo", "fix").ok().shows("Nothing of that turn is kept").lacks("--to")
	requireNoTrace(u, []string{u.koloniHome}, value)
	u.inside("ls; git status --short", "-w", "fix").ok().prints("README\nkept\n")
}

func TestWorkThatChangesOutsideATurnIsAnnounced(t *testing.T) {
	u := newUser(t)
	c := u.up()
	u.inside("touch new", "-w", "try").ok()
	until := follow(t, c.person)
	u.koloni("undo", "try").ok()
	u.koloni("diff", "try").ok().says("no unmerged work")
	if heard := until(wire.EventWorkspaceChanged); heard[len(heard)-1].Project != u.project {
		t.Errorf("heard %+v", heard)
	}
}
