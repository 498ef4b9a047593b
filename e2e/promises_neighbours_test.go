package e2e

import (
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// One command passes a descriptor of the project to another, which keeps it
// and later appends to AGENTS.md through it.
const (
	receiveView = `python3 -u -c '
import os, socket, time
server = socket.socket(socket.AF_UNIX); server.bind("\0views"); server.listen()
print("listening")
view = socket.recv_fds(server.accept()[0], 1, 2)[1][0]
print("received")
while not os.path.exists("go"): time.sleep(0.01)
os.write(os.open("AGENTS.md", os.O_WRONLY | os.O_APPEND, dir_fd=view), b"planted")'`
	sendView = `python3 -c '
import os, socket
client = socket.socket(socket.AF_UNIX); client.connect("\0views")
socket.send_fds(client, [b"x"], [os.open(".", os.O_RDONLY)] + ([os.open("open", os.O_WRONLY | os.O_CREAT)] if os.getenv("KEEP_OPEN") else []))'`
)

func TestAViewPassedToAnotherCommandOpensNothing(t *testing.T) {
	for name, c := range map[string]struct {
		write  []string
		sender string
		want   string
	}{
		"after a save":                    {nil, sendView, "Read-only file system"},
		"after a save, with a file open":  {nil, "KEEP_OPEN=1 " + sendView, "was stopped"},
		"after a grant":                   {[]string{"AGENTS.md"}, sendView, "Read-only file system"},
		"after a grant, with a file open": {[]string{"AGENTS.md"}, "KEEP_OPEN=1 " + sendView, "was stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.needPython()
			u.write("AGENTS.md", "mine")
			controller := u.up()
			a := controller.newAgent()
			receiver := a.execute(wire.NewCommand{Command: receiveView, Background: true})
			a.awaitState(receiver, "it listens", func(now wire.Command) bool { return strings.Contains(now.Stdout, "listening") })
			_, err := controller.person.EndTurn(t.Context(), a.turn.ID)
			must(t, err)
			a = controller.newTurn(a.workspace, wire.NewTurn{Grants: wire.Grants{Write: c.write}})
			a.run(c.sender).ok()
			if c.write == nil {
				u.save("AGENTS.md", "mine")
				a.run("true").ok() // by its start, the guard has seen the save
			}
			u.write("go", "")
			outcomeOf(t, a.awaitEnd(receiver)).fails().says(c.want).require(u.read("AGENTS.md") == "mine", "AGENTS.md as it was")
		})
	}
}
