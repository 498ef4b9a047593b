package e2e

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestUpStatusAndDown(t *testing.T) {
	u := newUser(t)
	u.koloni("status").exits(1).says("koloni up")
	u.koloni("status", "--json").exits(1).prints(`{"up":false}` + "\n")
	u.koloni("down").ok().says("no controller")

	c := u.up()
	sleep := longSleep()
	running := c.newAgent().execute(wire.NewCommand{Command: sleep + " # \x1b[2J", Background: true})
	u.koloni("status").ok().shows(c.url, running.ID, u.project).lacks("\x1b")
	var status wire.Status
	u.koloni("status", "--json").ok().decode(&status)
	if status.PID != c.cmd.Process.Pid || len(status.Running) != 1 || status.Engine != "native" {
		t.Errorf("the status is %+v", status)
	}

	eventually(t, "the command runs", func() bool { return processRuns(sleep) })
	u.koloni("down").ok().quiet()
	if processRuns(sleep) || u.exists(c.keyFile) {
		t.Error("down returned before the controller had cleared up")
	}
	if next := u.up(); next.key == c.key {
		t.Error("the key was used again")
	}
	c.wait().ok().quiet()
}

func TestASignalStopsTheControllerCleanly(t *testing.T) {
	u := newUser(t)
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		c := u.up()
		sleep := longSleep()
		run := u.start(u.command(binary, "run", "sh", "-c", sleep))
		eventually(t, "the command runs", func() bool { return processRuns(sleep) })
		c.signal(sig)
		c.wait().ok().quiet()
		run.wait().fails().says("koloni: ")
		if processRuns(sleep) || u.exists(c.keyFile) {
			t.Errorf("%v left something behind", sig)
		}
	}
}

func TestASuspendedCallerDoesNotKeepTheControllerUp(t *testing.T) {
	u := newUser(t)
	u.up()
	run := u.start(u.command(binary, "run", "yes"))
	run.await("y\n")
	run.signal(syscall.SIGSTOP)
	u.koloni("down").ok()
}

func TestASuspendedControllerIsNotWaitedFor(t *testing.T) {
	u := newUser(t)
	c := u.up()
	c.signal(syscall.SIGSTOP)
	defer c.signal(syscall.SIGCONT)
	eventually(t, "it is seen to be suspended", func() bool {
		_, err := client.FindIn(filepath.Dir(c.keyFile))
		return err != nil
	})
	u.inside("true").exits(125).says("suspended", "kill -CONT")
}

func TestASecondControllerIsRefused(t *testing.T) {
	u := newUser(t)
	c := u.up()
	u.koloni("up", "--port", "0").exits(125).says("already running at "+c.url, "koloni down")
	c.newAgent().run("echo fine").prints("fine\n")
	u.koloni("status").ok()
}

func TestAPortInUseIsExplained(t *testing.T) {
	u := newUser(t)
	taken, err := net.Listen("tcp4", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	u.koloni("up", "--port", port).exits(125).says("port "+port+" is in use", "--port 0")
	u.configure("port = " + port)
	u.koloni("up").exits(125).says("port " + port + " is in use")
	u.up()
}

func TestTheKeyNeverGoesToADeadControllersPort(t *testing.T) {
	u := newUser(t)
	c := u.up()
	foundEarlier, err := client.FindIn(filepath.Dir(c.keyFile))
	must(t, err)
	c.signal(syscall.SIGKILL)
	c.wait()

	var stranger net.Listener
	eventually(t, "the port is free", func() bool {
		stranger, err = net.Listen("tcp4", strings.TrimPrefix(c.url, "http://"))
		return err == nil
	})
	defer stranger.Close()
	var heard transcript
	go func() {
		for {
			conn, err := stranger.Accept()
			if err != nil {
				return
			}
			_, _ = io.CopyN(&heard, conn, 1)
			conn.Close()
		}
	}()

	u.koloni("status").exits(1)
	u.inside("echo alone").ok().prints("alone\n")
	u.koloni("down").ok()
	if _, err := foundEarlier.Status(t.Context()); !errors.Is(err, client.ErrNoController) {
		t.Errorf("a client from before the death got %v", err)
	}
	if heard.String() != "" {
		t.Error("a request went to the stranger")
	}
	u.up().newAgent().run("true").ok()
}

func TestTheKeyIsInOnePrivateFile(t *testing.T) {
	u := newUser(t)
	c := u.up()
	info, err := os.Stat(c.keyFile)
	must(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("the key file's mode is %v", info.Mode())
	}
	a := c.newAgent()
	look := "env; cat /proc/*/environ /proc/*/cmdline " + c.keyFile
	for _, o := range []outcome{a.runUnseen(look), a.plantLs().runAsLs(look), u.inside(look)} {
		o.shows("PATH=").lacks(c.key).lacks(a.turn.Token)
	}
	u.koloni("status", "--json").ok().lacks(c.key)

	must(t, filepath.WalkDir(u.koloniHome, func(path string, entry fs.DirEntry, _ error) error {
		if entry.Type().IsRegular() && path != c.keyFile {
			if text, _ := os.ReadFile(path); strings.Contains(string(text), c.key) {
				t.Errorf("%s holds the key", path)
			}
		}
		return nil
	}))
	u.koloni("down").ok()
	c.wait().lacks(c.key)
}

func TestCurlIsEnough(t *testing.T) {
	testenv.Program(t, "curl", "curl")
	u := newUser(t)
	c := u.up()
	curl := func(token, path string, args ...string) outcome {
		return u.start(u.command("curl", append(args, "-fsS", "-H", "Authorization: Bearer "+token, c.url+path)...)).wait().ok()
	}
	var workspace wire.Workspace
	curl(c.key, "/v1/workspaces", "-d", `{"project": "`+u.project+`", "in_place": true, "level": "full-auto"}`).decode(&workspace)
	var turn wire.Turn
	curl(c.key, "/v1/workspaces/"+workspace.ID+"/turns", "-X", "POST").decode(&turn)
	curl(turn.Token, "/v1/commands", "-d", `{"command": "echo 100% a+b&&true"}`).shows(`"stdout":"100% a+b\n"`)
	curl(turn.Token, "/v1/turns/"+turn.ID, "-X", "DELETE").shows("ended_at")
}

func TestTheControllerAnnouncesHeldFiles(t *testing.T) {
	c := newUser(t).up()
	c.newAgent().runUnseen("echo x >.envrc").ok()
	c.await(`moved ".envrc" out of`)
}
