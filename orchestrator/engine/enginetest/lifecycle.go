//go:build linux

package enginetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// startStragglers runs processes that leave their session, then last. running looks
// for them from the host, or else for a server among them.
func (f *Fixture) startStragglers(last string) (c *command, running func() bool) {
	if f.lacks(HostKernel) {
		c = f.start(shell("setsid " + probePath + " serve tcp 127.0.0.1:7 >up & until test -s up; do sleep 0.01; done; echo started; " + last))
		c.await("started")
		return c, func() bool {
			_, err := f.dial(f.Context(), "127.0.0.1:7")
			return err == nil
		}
	}
	marker := fmt.Sprintf("300.%09d", rand.N(1_000_000_000))
	c = f.start(shell(fmt.Sprintf("setsid sleep %s & (sleep %[1]s &); echo started; %s", marker, last)))
	c.await("started")
	return c, func() bool { return hostProcesses(marker) > 0 }
}

var lifecycleTests = map[string]func(*Fixture){
	"leaves no process when it ends": func(f *Fixture) {
		c, running := f.startStragglers("true")
		if c.expect("started"); running() {
			f.Error("processes are left")
		}
	},
	"leaves no process when killed": func(f *Fixture) {
		c, running := f.startStragglers("wait")
		if !running() {
			f.Fatal("the processes cannot be seen from the host")
		}
		c.Kill()
		if exit := c.wait(); exit.Signal != syscall.SIGKILL || running() {
			f.Errorf("got %+v, or processes are left", exit)
		}
	},
	"leaves no process when its space closes": func(f *Fixture) {
		c, running := f.startStragglers("wait")
		spec := f.Spec()
		f.must(errors.Join(f.Space.Close(), f.Space.Close()))
		if _, err := c.Wait(); !errors.Is(err, engine.ErrLost) || running() {
			f.Errorf("got %v, or processes are left", err)
		}
		if _, err := f.Space.Load(f.Context(), spec); !errors.Is(err, engine.ErrLost) {
			f.Errorf("a closed space gave %v", err)
		}
	},
	"ends although a server holds its output": func(f *Fixture) {
		f.start(shell(probePath + " serve unix @server")).await("listening")
		f.expect(probePath+" hand-over @server; echo last words", "last words")
	},
	"is used once": func(f *Fixture) {
		c := f.start(shell("true"))
		c.wait()
		if c.Start(shell("touch "+Work+"/again")) == nil {
			f.Error("a second Start was accepted")
		}
		f.must(errors.Join(c.Close(), c.Close()))
	},
	"outlives its template": func(f *Fixture) {
		template := f.Template()
		container, err := template.Create(f.Context())
		f.must(errors.Join(err, template.Close(), template.Close()))
		f.startIn(container, shell("echo fine")).expect("fine")
	},
	"comes from a pool, new each time": func(f *Fixture) {
		pool := engine.NewPool(f.Template(), 2)
		defer pool.Close()
		for range 5 {
			container, err := pool.Take(f.Context())
			f.must(err)
			pool.Fill()
			f.startIn(container, shell("ls /dev/shm; touch /dev/shm/used; "+onlyProcess)).expect("alone")
			f.must(container.Close())
		}
	},
	"takes mounts while it runs": func(f *Fixture) {
		cover := filepath.Join(f.folder(), "cover")
		f.write(cover, "covered")
		f.write(filepath.Join(f.HostWork, "secret"), "secret")
		c := f.start(shell("echo started; until test -e go; do sleep 0.01; done; cat secret"))
		c.await("started")
		if f.mustUnlessLacking(LiveMounts, c.Mount([]specs.Mount{bind.ReadOnly(cover, Work+"/secret")})); f.lacks(LiveMounts) {
			return
		}
		f.write(filepath.Join(f.HostWork, "go"), "")
		c.expect("started\ncovered")
	},
	"keeps changes to a copy-on-write view from the host": func(f *Fixture) {
		lower := filepath.Join(f.folder(), "odd, name: here")
		f.must(os.MkdirAll(filepath.Join(lower, "dir"), 0o755))
		f.write(filepath.Join(lower, "changed"), "old ")
		f.write(filepath.Join(lower, "dir", "removed"), "")
		source, err := f.Space.CopyOnWrite(f.Context(), lower)
		f.must(err)
		f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.Writable(source, "/view"))
		f.expect("cd /view && echo new >>changed && rm -r dir && touch added", "")
		f.expect("cd /view && cat changed && ls", "old new\nadded\nchanged")
		content, _ := os.ReadFile(filepath.Join(lower, "changed"))
		if names, _ := filepath.Glob(filepath.Dir(lower) + "/*/*"); string(content) != "old " || len(names) != 2 || filepath.Base(names[1]) != "dir" {
			f.Errorf("the host has %q and %q", content, names)
		}

		f.refused("cat /view/later", "No such file")
		f.write(filepath.Join(lower, "later"), "later")
		_, err = f.Space.CopyOnWrite(f.Context(), lower)
		f.must(err)
		if !f.lacks(LiveViews) {
			f.expect("cat /view/later", "later")
		}

		f.must(f.Space.Close())
		f.Space, err = f.Engine.Open(f.Context(), f.spaceDir)
		f.must(err)
		source, err = f.Space.CopyOnWrite(f.Context(), lower)
		f.must(err)
		f.Sandbox.Mounts[len(f.Sandbox.Mounts)-1].Source = source
		f.expect("cat /view/changed /view/later", "old new\nlater")
	},
}

var limitTests = map[string]func(*Fixture){
	"names the memory limit": func(f *Fixture) {
		f.Sandbox.MemoryBytes = 128 << 20
		if exit := f.start(shell(fmt.Sprint(probePath, " fill ", 512<<20, " 1h"))).wait(); exit.Limit != engine.LimitMemory || exit.Code == 0 {
			f.Errorf("over the limit: %+v", exit)
		}
		if f.lacks(OwnLimits) {
			f.Space = NewFixture(f.T, f.Engine).Space
		}
		if exit := f.start(shell(fmt.Sprint(probePath, " fill ", 16<<20, " 300ms"))).wait(); exit.Limit != "" || exit.Code != 0 {
			f.Errorf("under the limit: %+v", exit)
		}
	},
	"names the process limit": func(f *Fixture) {
		f.Sandbox.Pids = 16
		tries := "40"
		if f.lacks(OwnLimits) {
			tries = "400" // the sandbox has room for its own
		}
		c := f.start(engine.Process{Args: []string{"sh", "-c", "i=0; while [ $i -lt $0 ]; do sleep 300 & i=$((i+1)); done; wait; echo all", tries}})
		if exit := c.wait(); exit.Limit != engine.LimitPids || c.stdout.String() != "" {
			f.Errorf("over the limit: %+v and %q", exit, &c.stdout)
		}
	},
	"counts each container's processes apart": func(f *Fixture) {
		f.Sandbox.Pids = 16
		const script = "for i in {1..10}; do sleep 300 & done; echo started"
		f.start(shell(script + "; wait")).await("started")
		if exit := f.start(shell(script)).wait(); exit.Limit != "" || exit.Code != 0 {
			f.Errorf("got %+v", exit)
		}
	},
}
