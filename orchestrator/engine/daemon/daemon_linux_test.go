package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest"
)

// folderWith makes files, folders (which end with a slash) and links (name>target).
func folderWith(t *testing.T, names ...string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	for _, name := range names {
		name, target, isLink := strings.Cut(dir+"/"+name, ">")
		if err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755)); isLink {
			err = errors.Join(err, os.Symlink(target, name))
		} else if !strings.HasSuffix(name, "/") {
			err = errors.Join(err, os.WriteFile(name, nil, 0o644))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// layOut needs no daemon.
func layOut(t *testing.T, rootfs string, all ...specs.Mount) (*layout, error) {
	opened, err := New(nil, t.TempDir()).Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { opened.Close() })
	spec, err := engine.Sandbox{Rootfs: rootfs, Mounts: all, MemoryBytes: 1 << 30, Pids: 10}.Spec(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return opened.(*space).layOut(spec, guest.InitArgs, false)
}

func TestAnImageIsSplitOnlyWhereAMountPointIsMissing(t *testing.T) {
	rootfs := folderWith(t, "bin>usr/bin", "usr/bin/sh", "etc/hostname", "etc/passwd", "home/other/file", "home/empty/", "run/lock/file", "tmp/")
	work := folderWith(t, "a/b/.env", "CLAUDE.md>AGENTS.md")
	l, err := layOut(t, rootfs, mounts.Arrange([]specs.Mount{
		bind.Writable(work, "/home/me"), bind.Cover("/dev/full", "/home/me/a/b/.env"), bind.ReadOnly(work+"/CLAUDE.md", "/home/me/CLAUDE.md"),
	}, folderWith(t))...)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range l.spec.Mounts {
		if m.Type == "bind" && !strings.HasPrefix(m.Destination, librariesPath) {
			got = append(got, m.Destination)
		}
	}
	const want = "/.koloni/guest /.koloni/pins /.koloni/pins/0 /.koloni/pins/0/a/b /.koloni/pins/1 /.koloni/pins/1/a " +
		"/etc /etc/hostname /home/me /home/me/a/b/.env /home/other /run/lock /usr"
	if strings.Join(got, " ") != want {
		t.Errorf("got %s", got)
	}
	if !slices.Equal(l.links, []link{{work + "/CLAUDE.md", "AGENTS.md"}}) {
		t.Errorf("the links to keep are %v", l.links)
	}
	if limit := *l.spec.Linux.Resources.Pids.Limit; limit != 10+guest.Threads {
		t.Errorf("the limit on processes is %d", limit)
	}
}

func TestMountsThatNoDaemonCanMakeAreRefused(t *testing.T) {
	rootfs, work := folderWith(t, "lib>usr/lib", "usr/lib/"), folderWith(t, "file", "link>file", "dir/")
	for want, m := range map[error]specs.Mount{
		unix.ELOOP:        bind.ReadOnly(work, "/lib/more"),
		unix.ENOENT:       bind.ReadOnly(work, "/work/missing"),
		unix.ENOTDIR:      bind.ReadOnly(work, "/work/file"),
		fault.Unavailable: bind.ReadOnly(work+"/file", "/work/link"),
	} {
		if _, err := layOut(t, rootfs, bind.Writable(work, "/work"), m); !errors.Is(err, want) || !strings.Contains(err.Error(), m.Destination) {
			t.Errorf("%s: got %v, want %v", m.Destination, err, want)
		}
	}
}

func TestAWitnessSeesWhatWasUndoneInEitherLayer(t *testing.T) {
	for name, want := range map[string]bool{"lower/a": true, "lower/a/b": true, "upper/a": true, "lower/a/other": false} {
		dir := folderWith(t, "lower/a/b", "lower/a/other", "upper/a/")
		w, err := newWitness()
		if err != nil {
			t.Fatal(err)
		}
		defer w.close()
		found, err := w.look(&view{Layers: Layers{Lower: dir + "/lower", Upper: dir + "/upper"}, source: "/view"}, "/view/a/b")
		if err = errors.Join(err, os.Rename(dir+"/"+name, dir+"/away"), os.Rename(dir+"/away", dir+"/"+name)); err != nil || found != fileKind {
			t.Fatal(found, err)
		}
		if w.sawChange() != want {
			t.Errorf("%s: sawChange is %v", name, !want)
		}
	}
}

func TestWithoutAFenceCommandsTakeTurns(t *testing.T) {
	for _, alone := range [][2]bool{{true, true}, {true, false}, {false, true}} {
		end, err := takeTurn(alone[0], noFence)
		if err != nil {
			t.Fatal(err)
		}
		second := &container{space: &space{}, takesTurns: true, runsAlone: alone[1]}
		if err := second.Start(engine.Process{}); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "Landlock") {
			t.Errorf("%v: got %v", alone, err)
		}
		end()
	}
}

func TestALayoutKnowsWhetherItHidesSockets(t *testing.T) {
	work := folderWith(t, ".env", "keys/")
	if err := unix.Mknod(work+"/socket", unix.S_IFSOCK|0o600, 0); err != nil {
		t.Fatal(err)
	}
	for name, standIn := range map[string]string{".env": "/dev/full", "socket": "/dev/full", "keys": folderWith(t)} {
		l, err := layOut(t, folderWith(t), bind.Writable(work, "/work"), bind.Cover(standIn, "/work/"+name))
		if err != nil {
			t.Fatal(err)
		}
		if l.hidesSockets != (name != ".env") {
			t.Errorf("%s: hidesSockets is %v", name, l.hidesSockets)
		}
	}
}

func TestALaterCommandDoesNotKeepAChangedLink(t *testing.T) {
	path := folderWith(t, "CLAUDE.md>good") + "/CLAUDE.md"
	restore, err := keepLinks([]link{{path, "good"}}, t.TempDir(), func() {})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Remove(path), os.Symlink("bad", path)); err != nil {
		t.Fatal(err)
	}
	if _, err := keepLinks([]link{{path, "bad"}}, t.TempDir(), func() {}); !errors.Is(err, engine.ErrLost) {
		t.Errorf("got %v, want a loss", err)
	}
	if err := restore(); !errors.Is(err, fault.Refused) || len(keptLinks.count) > 0 {
		t.Errorf("got %v, and %v is still kept", err, keptLinks.count)
	}
}

func TestANotedLinkIsPutBackOnlyInItsOwnFolder(t *testing.T) {
	work := folderWith(t, "same/link>good", "replaced/link>good", "led/link>good", "new/link>theirs", "elsewhere/link>theirs")
	// With no folder, it counts as killed.
	s := &space{stateDir: t.TempDir(), ownDir: "gone"}
	restore, err := s.keepNotedLinks([]link{{work + "/same/link", "good"}, {work + "/replaced/link", "good"}, {work + "/led/link", "good"}}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer restore() //nolint:errcheck // it only ends the watch
	if err := errors.Join(
		os.Remove(work+"/same/link"), os.Symlink("planted", work+"/same/link"),
		os.Rename(work+"/replaced", work+"/old"), os.Rename(work+"/new", work+"/replaced"),
		os.Rename(work+"/led", work+"/older"), os.Symlink("elsewhere", work+"/led"),
	); err != nil {
		t.Fatal(err)
	}
	var told []string
	for range 2 {
		PutLinksBack(s.stateDir, func(dir, _ string) { told = append(told, filepath.Base(dir)) })
	}
	if !slices.Equal(told, []string{"same", "replaced"}) {
		t.Errorf("it told of %q", told)
	}
	for dir, want := range map[string]string{"same": "good", "replaced": "theirs", "elsewhere": "theirs"} {
		if got, _ := os.Readlink(work + "/" + dir + "/link"); got != want {
			t.Errorf("the link in %s leads to %q", dir, got)
		}
	}
}
