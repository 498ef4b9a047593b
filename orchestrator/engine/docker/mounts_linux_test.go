package docker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/testenv/daemons"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
)

// meddled is a Runtime with something going on at the worst moment.
type meddled struct {
	*Runtime
	before, after func()
}

func (m *meddled) Start(ctx context.Context, request daemon.Request) (daemon.Instance, error) {
	m.before()
	defer m.after()
	return m.Runtime.Start(ctx, request)
}

// newMeddledRig has the folder "shown", and "swapped", a link to one that must not be. swap exchanges them.
func newMeddledRig(t *testing.T, d *daemons.Daemon) (r rig, m *meddled, swap func()) {
	m = &meddled{New(Options{Host: d.Address}), func() {}, func() {}}
	r = rig{enginetest.NewFixture(t, daemon.New(m, t.TempDir())), m.Runtime}
	r.Sandbox.Aloof = true
	outside := t.TempDir()
	r.ok(os.Mkdir(r.HostWork+"/shown", 0o755), os.WriteFile(r.HostWork+"/shown/file", []byte("public"), 0o644),
		os.WriteFile(outside+"/file", []byte("private"), 0o644), os.Symlink(outside, r.HostWork+"/swapped"))
	return r, m, func() {
		if err := unix.Renameat2(unix.AT_FDCWD, r.HostWork+"/shown", unix.AT_FDCWD, r.HostWork+"/swapped", unix.RENAME_EXCHANGE); err != nil {
			t.Error(err)
		}
	}
}

func (r rig) wantLost(template engine.Template) {
	r.Helper()
	if c, err := template.Create(r.Context()); err == nil {
		r.expect(c, "cat /shown/file", "no container")
	} else if !errors.Is(err, engine.ErrLost) {
		r.Errorf("got %v, want a loss", err)
	}
}

func TestARenamerGetsNoOtherFolderMounted(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		r, m, swap := newMeddledRig(t, d)
		r.Sandbox.Mounts = append(r.Sandbox.Mounts, bind.ReadOnly(r.HostWork+"/shown", "/shown"))
		template := r.Template()
		m.before, m.after = swap, swap
		r.wantLost(template)

		// This one races from the moment that the paths have been checked.
		var racer sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		m.before = func() {
			racer.Go(func() {
				for first := true; first || ctx.Err() == nil; first = false {
					swap()
					swap()
				}
			})
		}
		m.after = func() { stop(); racer.Wait() }
		r.wantLost(template)

		// Other names in the same folders are no reason to start again.
		m.before, m.after = func() { r.ok(os.Mkdir(r.HostWork+"/other", 0o755)) }, func() {}
		r.expect(must(template.Create(t.Context()))(t), "cat /shown/file", "public")
	})
}

func TestARenamerGetsNoOtherFolderIntoAView(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		r, m, swap := newMeddledRig(t, d)
		r.Sandbox.Mounts = append(r.Sandbox.Mounts, bind.Writable(must(r.Space.CopyOnWrite(t.Context(), r.HostWork+"/shown"))(t), "/shown"))
		template := r.Template()
		m.before, m.after = swap, swap
		r.wantLost(template)
		m.before, m.after = func() {}, func() {}
		r.wantLost(template) // the wrong mount could have lasted
	})
}

func TestAMountPointThatWentIsNotMadeAgain(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		r, m, _ := newMeddledRig(t, d)
		r.Sandbox.Mounts = append(r.Sandbox.Mounts, bind.Cover("/dev/full", enginetest.Work+"/shown/file"))
		template := r.Template()
		m.before = func() { r.ok(os.RemoveAll(r.HostWork + "/shown")) }
		r.wantLost(template)
		if _, err := os.Lstat(r.HostWork + "/shown"); err == nil {
			t.Error("the daemon's mount point is still there")
		}
	})
}

func TestSubmountsViewsPartsAndLinks(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		r, outer, lower := newRig(t, d.Address, t.TempDir()), t.TempDir(), t.TempDir()
		r.Sandbox.Aloof = true
		r.ok(os.Mkdir(outer+"/sub", 0o755), unix.Mount("tmpfs", outer+"/sub", "tmpfs", 0, ""))
		t.Cleanup(func() { r.ok(unix.Unmount(outer+"/sub", unix.MNT_DETACH)) })
		r.ok(os.WriteFile(outer+"/sub/file", []byte("sub "), 0o644), os.WriteFile(lower+"/frozen", []byte("part "), 0o644), os.WriteFile(lower+"/gone", nil, 0o644),
			os.WriteFile(r.HostWork+"/point", nil, 0o644), os.WriteFile(r.HostWork+"/target", []byte("target"), 0o644), os.Symlink("target", outer+"/link"))
		view := must(r.Space.CopyOnWrite(t.Context(), lower))(t)
		r.Sandbox.Mounts = append(r.Sandbox.Mounts, bind.ReadOnly(outer, "/outer"), bind.Writable(view, "/view"), bind.ReadOnly(view+"/frozen", "/view/frozen"),
			bind.ReadOnly(outer+"/link", enginetest.Work+"/point"))
		r.expect(r.create(), "cat /outer/sub/file /view/frozen point; rm /view/gone; for f in /outer/sub/file /view/frozen point; do chmod +x $f 2>/dev/null && echo $f; done", "sub part target")
	})
}

func TestAViewLeavesNothingThatOnlyRootCanDelete(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		r := newRig(t, d.Address, t.TempDir())
		r.Sandbox.Aloof = true
		r.ok(os.WriteFile(r.HostWork+"/file", nil, 0o644))
		r.Sandbox.Mounts = append(r.Sandbox.Mounts, bind.Writable(must(r.Space.CopyOnWrite(t.Context(), r.HostWork))(t), "/view"))
		r.expect(r.create(), "rm /view/file", "")
		work := filepath.Dir(r.Space.(engine.Layered).Additions(r.HostWork)) + "/work"
		r.Space.Close()
		if left := must(os.ReadDir(work))(t); len(left) > 0 {
			t.Errorf("%s is left", left[0].Name())
		}
	})
}
