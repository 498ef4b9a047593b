package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// A front is one way to have a line run: koloni run alone, koloni run through a
// controller, or an agent's request. koloni never gets to read the line, so only
// the container can stop it. The controller starts with the first line, so a
// test can prepare the user until then.
type front struct {
	*user
	way        string
	controller *controller
	agent      *agent
	// granted is the flags that the agent's turn stands for.
	granted []string
}

func everyFront(t *testing.T, test func(t *testing.T, f *front)) {
	t.Helper()
	onFronts(t, test, "alone", "controller", "agent")
}

// everyContainer adds the container of read-only commands, for a test whose lines need not write.
func everyContainer(t *testing.T, test func(t *testing.T, f *front)) {
	t.Helper()
	onFronts(t, test, "alone", "controller", "agent", "read-only")
}

func onFronts(t *testing.T, test func(t *testing.T, f *front), ways ...string) {
	t.Helper()
	for _, way := range ways {
		t.Run(way, func(t *testing.T) { test(t, &front{user: newUser(t), way: way}) })
	}
}

// run runs a line with the grants that these flags of koloni run give.
func (f *front) run(line string, flags ...string) outcome {
	f.t.Helper()
	wait, _ := f.launch(line, flags)
	return wait()
}

// launch starts a line. The process is the koloni that looks after it.
func (f *front) launch(line string, flags []string) (wait func() outcome, owner *process) {
	f.t.Helper()
	if f.way != "alone" && f.controller == nil {
		f.controller = f.up()
	}
	if f.way == "alone" || f.way == "controller" {
		owner = f.start(f.command(binary, slices.Concat([]string{"run"}, flags, []string{"--", "bash", "-c", line})...))
		if f.controller != nil {
			return owner.wait, f.controller.process
		}
		return owner.wait, owner
	}
	if f.agent == nil {
		f.agent, f.granted = f.controller.newAgent(), nil
		if f.way == "read-only" {
			f.agent.plantLs()
		}
	}
	if !slices.Equal(flags, f.granted) {
		_, err := f.controller.person.EndTurn(f.t.Context(), f.agent.turn.ID)
		must(f.t, err)
		f.agent, f.granted = f.controller.newTurn(f.agent.workspace, wire.NewTurn{Grants: grantsOf(flags)}), flags
	}
	command, by := wire.NewCommand{Command: unseen(line)}, "level"
	if f.way == "read-only" {
		command, by = asLs(line), "read-only"
	}
	command.TimeoutS = 4 * patience.Seconds()
	sent := f.agent.send(command)
	return func() outcome {
		f.t.Helper()
		return sent.withoutCard().allowedBy(by)
	}, f.controller.process
}

func grantsOf(flags []string) wire.Grants {
	grants := wire.Grants{Env: map[string]string{}}
	for pair := range slices.Chunk(flags, 2) {
		switch value := pair[1]; pair[0] {
		case "--read":
			grants.Read = append(grants.Read, value)
		case "--write":
			grants.Write = append(grants.Write, value)
		case "--cache":
			grants.Cache = append(grants.Cache, value)
		case "--env":
			name, value, _ := strings.Cut(value, "=")
			grants.Env[name] = value
		default:
			panic("no grant stands for " + pair[0])
		}
	}
	return grants
}

// pause is a piece of a line that waits for the test. Its signs are empty
// folders, which git does not list.
const pause = `mkdir paused; until rmdir resume 2>/dev/null; do sleep 0.01; done; rmdir paused; `

// patient is a condition of bash that holds until the line has run for twice patience.
var patient = "((SECONDS < " + cmp.Or(os.Getenv(hasteVariable), "120") + "))"

// during runs a line, and calls meanwhile when the line comes to its pause.
func (f *front) during(line string, meanwhile func(), flags ...string) outcome {
	f.t.Helper()
	wait, _ := f.launch(line, flags)
	f.awaitPause()
	meanwhile()
	must(f.t, os.Mkdir(f.path("resume"), 0o755))
	return wait()
}

func (f *front) awaitPause() {
	f.t.Helper()
	eventually(f.t, "the command pauses", func() bool { return f.exists("paused") })
}

// crash kills the koloni that launch returned. The next line gets a new one.
func (f *front) crash(owner *process) {
	f.t.Helper()
	owner.signal(syscall.SIGKILL)
	owner.wait()
	f.controller, f.agent = nil, nil
}

// save replaces a file as an editor does: it writes another, and renames that.
func (u *user) save(name, content string) {
	u.t.Helper()
	u.write(name+".tmp", content)
	must(u.t, os.Rename(u.path(name+".tmp"), u.path(name)))
}

// prependPath puts a folder first on the user's PATH.
func (u *user) prependPath(dir string) {
	u.env = append(u.env, "PATH="+dir+":"+filepath.Dir(binary)+":"+os.Getenv("PATH"))
}

// unshared runs a shell line on the host, as root of new user and mount
// namespaces. What it mounts or limits there ends with it.
func (u *user) unshared(line string) outcome {
	u.t.Helper()
	nativeOnly(u.t, "a daemon does not see what the test's own namespaces hold")
	return u.start(u.inOwnNamespaces(line)).wait()
}

func (u *user) inOwnNamespaces(line string) *exec.Cmd {
	cmd := u.command("bash", "-ec", line)
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
	cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	return cmd
}

// bashWords quotes each text as one word of bash, in ASCII.
func bashWords(texts ...string) string {
	var words []string
	for _, text := range texts {
		quoted := strconv.QuoteToASCII(text)
		words = append(words, "$'"+strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`)+"'")
	}
	return strings.Join(words, " ")
}
