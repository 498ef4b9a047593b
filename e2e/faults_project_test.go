package e2e

// A project that is moved, deleted or replaced while it has workspaces.

import (
	"net/http"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// at is the same user in another folder.
func (u *user) at(dir string) *user {
	moved := *u
	moved.project = dir
	return &moved
}

func TestWorkOutlastsItsProject(t *testing.T) {
	t.Parallel()
	const another = "git init -q -b main project; cd project; echo other >other; git add .; git commit -qm Other"
	for name, c := range map[string]struct{ lose, regain, merged string }{
		"moved":    {"mv project moved", "mv moved project; cd project; koloni merge during; koloni merge before", "main"},
		"deleted":  {"rm -rf project", "git init -q -b main project; cd project; koloni merge during --keep; koloni merge before --keep", "koloni/during koloni/before"},
		"replaced": {"rm -rf project; " + another, "cd project; koloni merge during --keep; koloni merge before --keep", "koloni/during koloni/before"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, secret := newUser(t), madeUpSecret()
			controller, outside := u.up(), u.at(u.root)
			u.inside("echo 0 >merged", "-w", "done").ok()
			u.koloni("merge", "done").ok()
			u.inside("echo 1 >before", "-w", "before").ok()
			during, err := controller.person.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: u.project, Name: "during", Level: wire.LevelFullAuto})
			must(t, err)
			a := controller.newTurn(during, wire.NewTurn{Unattended: true, Grants: byValue(secret)})
			a.runUnseen(`echo 2 >during; echo "$TOKEN" >~/login`).ok()

			outside.sh("set -e; " + c.lose).ok()
			if name != "replaced" {
				reply, err := a.Execute(t.Context(), wire.NewCommand{Command: "true"})
				requireTexts(t, "the failure", failureOf(reply, err).Error(), "moved or deleted")
			}
			a.finishTurn()
			requireNoTrace(u, []string{u.root}, secret)
			controller = controller.restart()

			outside.koloni("workspaces", "--all").ok().shows("has work for main").lacks("blocked")
			outside.koloni("discard", during.ID).fails().says("not merged")
			var collected wire.Collection
			outside.koloni("gc", "--json").ok().decode(&collected)
			if len(collected.Kept) != 3 || len(collected.Removed) != 0 {
				t.Errorf("gc did this: %+v", collected)
			}
			outside.koloni("gc").ok().shows("no longer has that commit")
			if name == "replaced" {
				u.koloni("merge", "during").fails().shows("another repository", "--keep")
				u.sh("git log --format=%s; ls").prints("Other\nother\n")
			} else {
				for _, command := range []string{"diff", "merge", "update"} {
					outside.koloni(command, during.ID).fails().says("moved or deleted", "koloni merge during --keep")
				}
				requireStatus(t, errorOf(controller.person.StartTurn(t.Context(), during.ID, wire.NewTurn{})), http.StatusConflict, "still has its work")
			}
			if moved := u.at(u.root + "/moved"); name == "moved" {
				moved.koloni("workspaces").ok().says("moved or deleted", "--all")
				moved.koloni("merge", "during").fails().says(u.project, during.ID)
			}
			outside.sh("set -e; " + c.regain).ok()
			u.sh("git fsck --no-dangling && git grep -h '^[12]$' " + c.merged + " | sort").ok().prints("1\n2\n")
			u.koloni("gc").ok().shows("its work was merged").lacks("no longer has that commit") // The others' history has brought it back.
		})
	}
}

func TestGCRemovesAPlainRunsWorkspaceOnceItsProjectIsGone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.inside("true").ok()
	u.koloni("gc").ok().lacks("its project is gone")
	u.at(u.root).sh("rm -r project").ok()
	u.at(u.root).koloni("gc").ok().shows("its project is gone").lacks("last copy")
	u.at(u.root).koloni("gc").ok().lacks("its project is gone")
}

func TestACommandInPlaceStopsWhenItsProjectMoves(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	c, sleep := u.up(), longSleep()
	a := c.newAgent()
	running := a.send(unseen(sleep))
	eventually(t, "the command runs", func() bool { return processRuns(sleep) })
	u.at(u.root).sh("mv project moved").ok()
	running.wait().fails().says("moved or deleted")
	a.finishTurn()
	c.restart()
	u.at(u.root).koloni("gc").ok().shows("its project is gone, and its checkpoints may be the last copy", "koloni discard "+a.turn.Workspace)
	u.at(u.root).koloni("undo", a.turn.Workspace, "--list").ok().shows("cp_")
	u.at(u.root).koloni("discard", a.turn.Workspace).ok()
	u.at(u.root + "/moved").inside("ls -A").ok().prints(".git\nREADME\n")
}
