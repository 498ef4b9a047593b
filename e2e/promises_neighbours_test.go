package e2e

import (
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// views has commands pass a descriptor of a folder along, through sockets in
// the project. Each step is a word: "send:NAME" passes on the one received, or
// else that of the working folder.
const views = `import os, socket, sys, time
fds = []
for step in sys.argv[1:]:
    verb, _, name = step.partition(":")
    line = socket.socket(socket.AF_UNIX)
    if verb == "receive":
        line.bind(name); line.listen(); print("listening", flush=True)
        fds = socket.recv_fds(line.accept()[0], 1, 2)[1]; print("received", flush=True)
    elif verb == "send":
        line.connect(name); socket.send_fds(line, [b"x"], fds or [os.open(".", os.O_RDONLY)])
    elif verb == "keep-open":
        fds = [os.open(".", os.O_RDONLY), os.open("open", os.O_WRONLY | os.O_CREAT)]
    elif verb == "await":
        while not os.path.exists(name): time.sleep(0.01)
    elif verb == "peek":
        for name in ["id_rsa", "views.py"]:
            try: print(name, os.read(os.open(name, os.O_RDONLY, dir_fd=fds[0]), 99).decode())
            except PermissionError: print(name, "is shut")
    elif verb == "await-loose":
        while os.readlink("/proc/self/fd/%d" % fds[0]) == os.getcwd(): time.sleep(0.01)
    elif verb == "plant":
        os.write(os.open("AGENTS.md", os.O_WRONLY | os.O_APPEND, dir_fd=fds[0]), b"planted")
`

const (
	sealed  = "Read-only file system"
	stopped = "was stopped"
)

func newViewsAgent(t *testing.T) (*user, *agent) {
	u := newUser(t)
	u.needPython()
	u.write("sub/views.py", views)
	u.write("sub/AGENTS.md", "mine")
	return u, u.up().newAgent()
}

func viewsLine(steps string) wire.NewCommand {
	return wire.NewCommand{Command: "python3 views.py " + steps, Cwd: "sub"}
}

func (a *agent) awaitPrinted(c wire.Command, text string) {
	a.t.Helper()
	a.awaitState(c, "it prints "+text, func(now wire.Command) bool { return strings.Contains(now.Stdout, text) })
}

// listen starts a background command whose first step is to receive.
func (a *agent) listen(steps string) wire.Command {
	a.t.Helper()
	line := viewsLine(steps)
	line.Background = true
	c := a.execute(line)
	a.awaitPrinted(c, "listening")
	return c
}

func (a *agent) requireNothingPlanted(u *user, planter wire.Command, why string) {
	a.t.Helper()
	if tested.name != "" {
		why = stopped // no daemon can seal a container's mounts
	}
	a.run("true").ok() // by its start, the guard has seen any save
	u.write("sub/go", "")
	outcomeOf(a.t, a.awaitEnd(planter)).fails().says(why).require(u.read("sub/AGENTS.md") == "mine", "AGENTS.md as it was")
}

// cannotMeet checks, under gVisor, that no command reaches the socket of one that listens at a. It reports whether it did check.
func (a *agent) cannotMeet() bool {
	a.t.Helper()
	if tested.runtime == "gvisor" {
		outcomeOf(a.t, a.execute(viewsLine("send:a"))).fails().says("No such file")
	}
	return tested.runtime == "gvisor"
}

func TestAViewPassedToAnotherCommandOpensNothing(t *testing.T) {
	if tested.runtime == "gvisor" {
		t.Skip("the next test shows that no view can be passed")
	}
	for steps, why := range map[string]string{"send:a": sealed, "keep-open send:a": stopped} {
		t.Run("after a save, "+steps, func(t *testing.T) {
			u, a := newViewsAgent(t)
			planter := a.listen("receive:a await:go plant")
			outcomeOf(t, a.execute(viewsLine(steps))).ok()
			u.save("sub/AGENTS.md", "mine")
			a.requireNothingPlanted(u, planter, why)
		})
		t.Run("after a grant in a project within, "+steps, func(t *testing.T) {
			u, a := newViewsAgent(t)
			// A socket that was there first would be hidden from it, as the host's.
			granted := u.start(u.command("bash", "-c", "cd sub && koloni run --project . --write AGENTS.md -- sh -c 'echo started; python3 views.py await:later "+steps+"'"))
			granted.await("started")
			planter := a.listen("receive:a await:go plant")
			u.write("sub/later", "")
			granted.wait().ok()
			a.requireNothingPlanted(u, planter, why)
		})
	}
}

func TestAViewThatIsPassedOnAgainOpensNothing(t *testing.T) {
	u, a := newViewsAgent(t)
	relay := a.listen("receive:a await:later send:b await:go")
	if a.cannotMeet() {
		return
	}
	outcomeOf(t, a.execute(viewsLine("keep-open send:a"))).ok()
	a.awaitPrinted(relay, "received")
	planter := a.listen("receive:b await:go plant")
	u.write("sub/later", "")
	a.awaitPrinted(planter, "received")
	u.save("sub/AGENTS.md", "mine")
	a.requireNothingPlanted(u, planter, stopped)
}

func TestAViewThatOutlastsItsContainerShowsNoSecret(t *testing.T) {
	u, a := newViewsAgent(t)
	u.write("sub/id_rsa", marker)
	steps := "receive:a await:go peek"
	if tested.name != "" { // whose mounts come apart a while after their command's end
		steps = "receive:a await-loose peek"
	}
	peeker := a.listen(steps)
	if a.cannotMeet() {
		return
	}
	outcomeOf(t, a.execute(viewsLine("send:a"))).ok()
	a.runUnseen("touch sub/go").ok()
	// The newest kernels keep a loose mount's covered files shut themselves, so only an ordinary file shows the fence.
	if end := outcomeOf(t, a.awaitEnd(peeker)).ok().lacks(marker).shows("id_rsa"); tested.name != "" {
		end.shows("views.py is shut")
	}
}

func TestAServerOutlivesAKilledNeighbourAndASave(t *testing.T) {
	u, a := newViewsAgent(t)
	server := a.listen("receive:a")
	outcomeOf(t, a.execute(wire.NewCommand{Command: "sleep 300", TimeoutS: 0.05})).exits(wire.ExitTimedOut)
	u.save("sub/AGENTS.md", "mine")
	sender := outcomeOf(t, a.execute(viewsLine("send:a")))
	if end := outcomeOf(t, a.awaitEnd(server)); !end.stoppedInstead("AGENTS.md") {
		sender.ok()
		end.ok()
	}
}
