package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
)

// A change is a script that does an agent's work. $N is the scale, and $TEXT has Go's source, a MiB for each.
type change struct {
	project func(*sweep) string
	script  string
}

func (s *sweep) fewFiles() string { return committed(s.smallProject()) }

var (
	oneEdit    = change{(*sweep).goProject, "echo more >>README.md"}
	wideDiff   = change{(*sweep).goProject, `git ls-files 'go/[a-m]*.go' | xargs sed -i '/^\/\//s/ the / a /'`}
	smallFiles = change{(*sweep).fewFiles, `for i in $(seq $((N * 10))); do mkdir d$i; tail -n +$((i * 500)) $TEXT | head -500 | split -l 5 - d$i/; done`}
	deepTree   = change{(*sweep).fewFiles, `for i in $(seq $((N * 15))); do mkdir d; cd d; tail -n +$((i * 500)) $TEXT | head -500 | split -l 50; done`}
	largeFile  = change{(*sweep).fewFiles, `cp $TEXT long.txt; git add .; git commit -qm Add; sed -i '0~50s/$/ /' long.txt`}
	longWork   = change{(*sweep).fewFiles, `awk -v n=$((N * 30)) -v ref=$(git symbolic-ref HEAD) 'NR > n { exit } { f = NR % 10; text[f] = text[f] NR $0 "\n"
		printf "commit %s\ncommitter Bench <bench@example.com> %d +0000\ndata 5\nStep\n", ref, 1800000000 + NR
		if (NR == 1) printf "from %s^0\n", ref
		printf "M 644 inline notes%d.txt\ndata <<END\n%sEND\n", f, text[f] }' $TEXT | git fast-import --quiet; git reset -q --hard`}
)

func configure(repository string) {
	git(repository, "config", "user.name", "Bench")
	git(repository, "config", "user.email", "bench@example.com")
	git(repository, "config", "gc.auto", "0")
}

// prepare makes the project. It returns a line that runs the script, and the folder that this reads.
func (c change) prepare(s *sweep) (line, folder string) {
	s.project, folder = c.project(s), s.newFolder()
	configure(s.project)
	write(folder+"/text", goText(s.scale<<20))
	write(folder+"/work.sh", fmt.Sprintf("set -e; N=%d TEXT=%s/text; %s", s.scale, folder, c.script))
	return "bash " + folder + "/work.sh", folder
}

// A front is an interface to a branch workspace.
type front int

const (
	alone front = iota
	throughController
	byHTTP
)

// life takes a change from a new workspace to its merge, while the project moves on. The peer is a worktree.
func life(c change, by front) func(*sweep) {
	return func(s *sweep) {
		script, folder := c.prepare(s)
		// The peer has a repository of its own, or the workspace would be lent its commits.
		repository, tree := s.newFolder(), s.newFolder()
		defer os.RemoveAll(repository)
		git(repository, "clone", "-q", "--no-checkout", s.project, ".")
		configure(repository)
		peer := func(name, line string) cost { return s.shell(tree, name, 1, line) }
		if by != alone {
			defer s.up()()
		}
		var id string
		step := func(name string, peer cost, route string) {
			command, _, _ := strings.Cut(name, ",")
			work := s.cli(append(strings.Fields(command), "work")...)
			if method, last, _ := strings.Cut(route, " "); by == byHTTP {
				work = s.request(s.key, method+" /v1/workspaces/"+id+last, map[string]fields{"POST": {}}[method])
			}
			s.once(name, peer, work)
		}
		moveOn := func() { git(s.project, "commit", "-q", "--allow-empty", "-m", "Move on") }

		making := s.shell(repository, "git worktree add", 1, "git tag start && git worktree add -q -b peer "+tree)
		working := peer("the same and git commit", script+" && git add -A && git commit -q --allow-empty -m Work")
		if by == byHTTP {
			var turn wire.Turn
			s.once("a workspace and its first turn", making, func() {
				turn = s.turn(wire.NewWorkspace{Name: "work", Level: wire.LevelFullAuto}, wire.Grants{Read: []string{folder}})
			})
			id = turn.Workspace
			s.once("the work and its turn's end", working, func() {
				execute(s.person.WithToken(turn.Token), script)()
				must(s.person.EndTurn(context.Background(), turn.ID))
			})
		} else {
			s.once("the first run -w", making, s.cli("run", "-w", "work", "--", "true"))
			s.once("the run that does the work", working, s.cli("run", "-w", "work", "--read", folder, "--", "bash", "-c", script))
		}
		step("diff", peer("git diff", "git diff start"), "GET /diff")
		step("diff --stat", peer("git diff --stat", "git diff --stat start"), "GET /diff?stat=true")
		step("review", cost{}, "POST /review")
		reading := peer("git log -p", "git log -p start..")
		step("check", reading, "POST /check")
		moveOn()
		step("check, once the project has moved on", peer("git rebase", "git rebase -q $(git commit-tree -p start -m 'Move on' start^{tree})"), "POST /check")
		step("update", cost{}, "POST /update")
		moveOn()
		merging := peer("git merge", "git checkout -q --detach start && git merge -q peer 2>&1")
		step("merge", merging, "POST /merge")
		step("undo", peer("git reset --hard", "git reset -q --hard start"), "POST /undo")
		step("discard --yes", s.shell(repository, "git worktree remove", 1, "git worktree remove "+tree), "DELETE ?force=true")
	}
}

// aftermath times what else can become of a change: ci, an undo in place, a scrub, and the page.
func aftermath(c change) func(*sweep) {
	return func(s *sweep) {
		script, folder := c.prepare(s)
		ctx, grants := context.Background(), wire.Grants{Read: []string{folder}}
		cloned := s.newFolder()
		defer os.RemoveAll(cloned)
		cloning := s.shell(cloned, "the same in a clone", 1, "git clone -q -c user.name=B -c user.email=b@example.com -c gc.auto=0 "+s.project+" . && "+script+" && git add -A && git commit -q --allow-empty -m Work")
		s.once("ci", cloning, s.cli("ci", "--read", folder, "--", "bash", "-c", script))

		defer s.up()()
		grants.Secrets = []wire.Secret{{Name: "TOKEN", Value: rand.Text()}}
		turn := s.turn(wire.NewWorkspace{Name: "work", Level: wire.LevelFullAuto}, grants)
		execute(s.person.WithToken(turn.Token), script+" && echo $TOKEN >leak.txt")()
		s.once("the end of a turn that leaks", cost{}, func() { must(s.person.EndTurn(ctx, turn.ID)) })
		s.once("scrub", cost{}, s.cli("scrub", "work"))
		s.pages(page{"the changes", "workspaces/" + turn.Workspace + "/changes", "[data-file]"})
		s.cli("merge", "work")()
		s.once("gc", cost{}, s.cli("gc"))
	}
}

func undoInPlace(s *sweep) {
	script, folder := wideDiff.prepare(s)
	defer s.up()()
	turn := s.turn(wire.NewWorkspace{Name: "work", InPlace: true, Level: wire.LevelFullAuto}, wire.Grants{Read: []string{folder}})
	s.once("the work", cost{}, execute(s.person.WithToken(turn.Token), script))
	s.once("its turn's end", cost{}, func() { must(s.person.EndTurn(context.Background(), turn.ID)) })
	s.often("its changes, by HTTP", cost{}, s.request(s.key, "GET /v1/workspaces/"+turn.Workspace+"/changes", nil))
	s.once("undo", cost{}, s.cli("undo", turn.Workspace))
}

func importImage(s *sweep) {
	s.project = s.goProject()
	s.shell(s.project, "", 1, "tar -cf root.tar go && mkdir out")
	s.once("images import of 800 files", s.shell(s.project, "tar -x", 1, "tar -xf root.tar -C out"), s.cli("images", "import", "root.tar", imageName))
	s.often("images list", cost{}, s.cli("images", "list"))
	s.once("images rm", s.shell(s.project, "rm -r", 1, "rm -r out"), s.cli("images", "rm", imageName))
}
