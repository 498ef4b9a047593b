package e2e

// A line that koloni takes for read-only may be anything. Here ls is a planted program.

import (
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

func TestAReadOnlyCommandSeesTheWorkspaceAndCannotChangeIt(t *testing.T) {
	u := newUser(t)
	u.write(u.root+"/opened/note", "granted\n")
	c := u.up()
	a := c.newTurn(c.newWorkspace(wire.LevelFullAuto), wire.NewTurn{Grants: wire.Grants{Write: []string{u.root + "/opened"}}}).plantLs()
	const notes = "note ~/note /tmp/note ../opened/note"
	a.run("echo project > note; echo home > ~/note; echo tmp > /tmp/note").ok()
	before := u.fingerprint(". ../opened")
	a.runAsLs(`for f in ` + notes + `; do
		echo changed >> $f; touch $f $f.new; chmod 0 $f; mv $f $f.moved; rm -f $f; echo changed > /proc/self/root/$(realpath $f)
	done; git commit --allow-empty -m Planted`).fails().says("Read-only")
	u.requireUnchanged(". ../opened", before)
	const look = "cat " + notes + " ~/note.* /tmp/note.*"
	a.runAsLs(look).prints("project\nhome\ntmp\ngranted\n")
	a.runUnseen(look).prints("project\nhome\ntmp\ngranted\n")
}

func TestAReadOnlyCommandHasScratchSpaceOfItsOwn(t *testing.T) {
	u := newUser(t)
	a := u.up().newAgent().plantLs()
	const look = "cat $TMPDIR/note /dev/shm/note"
	a.runAsLs("echo scratch > $TMPDIR/note; cat $TMPDIR/note; echo shared > /dev/shm/note").prints("scratch\n")
	a.runAsLs(look).prints("")
	a.runUnseen(look).prints("")
	// With so small a buffer, sort needs files.
	a.run("seq 100000 | sort -rn -S 64k | sed -n 1p").allowedBy("read-only").prints("100000\n")
}

func TestHonestReadersWorkWhereTheyCannotWrite(t *testing.T) {
	u := newUser(t)
	// The linked worktree's index is out of date, and git cannot save a new one.
	u.sh(`echo kept > note; git add note; git commit -qm Note; echo stashed >> note; git stash -q; git worktree add -q ../linked
		cd ../linked; touch -d 2001-01-01 note; echo more >> README`).ok()
	u.project = u.root + "/linked"
	a := u.up().newAgent()
	for line, want := range map[string]string{
		"git status --short":                     " M README\n",
		"git diff --name-only":                   "README\n",
		"git blame -s note | cut -d ' ' -f 3":    "kept\n",
		"git stash list | wc -l":                 "1\n",
		"echo out > /dev/stdout":                 "out\n",
		"echo err > /dev/stderr":                 "",
		"cat <(cat note) - <<END\nmore\nEND":     "kept\nmore\n",
		"find . -name note -exec cat {} + | tac": "kept\n",
	} {
		a.run(line).allowedBy("read-only").ok().prints(want)
	}
}

// listener hears at each socket and pipe that it is given, on a port and on an
// abstract socket. It prints their addresses for caller, and then what it hears.
const listener = `import os, select, socket, sys
tcp = socket.create_server(("127.0.0.1", 0))
ears = {tcp: "tcp:%d" % tcp.getsockname()[1]}
for place in ["@abstract"] + [folder + "/socket" for folder in sys.argv[1:]]:
    s = socket.socket(socket.AF_UNIX); s.bind(place.replace("@", "\0")); s.listen()
    ears[s] = "unix:" + place
for place in [folder + "/pipe" for folder in sys.argv[1:]]:
    os.mkfifo(place)
    ears[os.open(place, os.O_RDWR)] = "pipe:" + place
print(*ears.values(), "listening", flush=True)
while True:
    for ear in select.select(ears, [], [])[0]:
        print((os.read(ear, 99) if type(ear) is int else ear.accept()[0].recv(99)).decode(), flush=True)
`

func TestAReadOnlyCommandReachesNoOtherCommand(t *testing.T) {
	for _, when := range []string{"before", "meanwhile"} {
		t.Run("listening "+when, func(t *testing.T) {
			u := newUser(t)
			u.needPython()
			u.write("listen.py", listener)
			u.write("call.py", caller)
			u.write("node_modules/pkg/index.js", "")
			a := u.up().newAgent().plantLs()
			line := asLs("echo started; until test -s addresses; do sleep 0.01; done; python3 call.py reader $(cat addresses)")
			line.Wait = new(false)
			var reader wire.Command
			if when == "meanwhile" {
				reader = a.execute(line)
				a.awaitPrinted(reader, "started")
			}
			server := a.execute(wire.NewCommand{Command: "python3 listen.py . node_modules/pkg /tmp ~", Background: true})
			server = a.awaitState(server, "listens", func(c wire.Command) bool { return strings.HasSuffix(c.Stdout, "listening\n") })
			addresses := strings.TrimSuffix(server.Stdout, "listening\n")
			a.run(wire.WriteFile{Path: "addresses", Content: addresses}).ok()
			if when == "before" {
				reader = a.execute(line)
			}
			if end := outcomeOf(t, a.awaitEnd(reader)).allowedBy("read-only"); tested.name != "" && tested.runtime != "gvisor" {
				end.fails().says("pipe", noNewMounts).lacks("tried all")
			} else {
				end.prints("started\ntried all\n")
			}

			reachable := strings.Fields(addresses)
			if tested.runtime == "gvisor" {
				reachable = reachable[:2] // The others have paths, which no other command can use.
			}
			a.runUnseen("python3 call.py neighbour " + bashWords(reachable...)).ok().quiet()
			server = a.awaitState(server, "hears each call", func(c wire.Command) bool {
				return strings.Count(c.Stdout, "neighbour") == len(reachable)
			})
			if strings.Contains(strings.TrimPrefix(server.Stdout, addresses), "reader") {
				t.Errorf("the listener heard %q", server.Stdout)
			}
		})
	}
}

func TestAReadOnlyCommandLeavesOnlyItsFolderAndHarmlessVariables(t *testing.T) {
	u := newUser(t)
	u.write("sub/note", "")
	a := u.up().newAgent().plantLs()
	a.run("export KEPT=kept").ok()
	// The program forges the report with which bash tells koloni what a line has changed.
	a.runAsLs("cd sub; export NO_COLOR=1 PLANTED=1 PYTHONPATH=/forged PATH=/forged:$PATH; unset KEPT; export -p > " + engine.ReportPath).ok()
	a.runUnseen("pwd; printenv NO_COLOR KEPT PLANTED; env | grep forged").prints(u.path("sub") + "\n1\nkept\n")
}
