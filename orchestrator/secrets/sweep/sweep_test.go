package sweep

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/internal/testenv"
)

const value = "made-up/7Qx2Lm9Zr4Hv83kWp0sT"

var secrets = []Secret{{"PLAIN", "true"}, {"KEY", value}, {"OTHER", "invented_Jd72nQ0x"}}

// A tree is a folder to sweep, beside one named outside.
type tree struct {
	testing.TB
	path  string
	since time.Time
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

// newTree runs one script before the turn starts, and one in it.
func newTree(t testing.TB, before, during string) *tree {
	tr := &tree{TB: t, path: t.TempDir() + "/tree"}
	must(t, os.Mkdir(tr.path, 0o755))
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwx", tr.path).Run() })
	tr.sh("mkdir ../outside\n" + before)
	tr.startTurn()
	tr.sh(during)
	return tr
}

// startTurn lets all that was done so far become old.
func (tr *tree) startTurn() {
	var info unix.Stat_t
	clock := tr.path + "/../clock"
	must(tr, errors.Join(os.WriteFile(clock, []byte("x"), 0o600), unix.Stat(clock, &info)))
	for tr.since = time.Now(); (&sweep{since: tr.since}).isRecent(info.Ctim); tr.since = time.Now() {
		time.Sleep(5 * time.Millisecond)
	}
}

func (tr *tree) sh(script string) string {
	tr.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = tr.path, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(tr.path), "KEY=" + value, "OTHER=" + secrets[2].Value, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		tr.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func (tr *tree) names() string { return tr.sh("find . -mindepth 1 -printf '%P\n' | sort") }

func (tr *tree) find(remove bool) (string, error) {
	copies, err := Find(tr.Context(), []Folder{{Path: tr.path, Remove: remove}}, tr.since, secrets, func(path string) bool { return path == tr.path+"/skipped" })
	var paths []string
	for _, c := range copies {
		if paths = append(paths, c.Path); c.Removed != remove {
			tr.Errorf("got %+v", c)
		}
	}
	return strings.Join(paths, " "), err
}

func (tr *tree) finds(remove bool, want string) {
	tr.Helper()
	got, err := tr.find(remove)
	must(tr, err)
	equal(tr, got, want)
}

func TestCopiesAreFoundInEveryForm(t *testing.T) {
	tr := newTree(t, `echo $KEY > old; mkdir -p was/in busy; echo $KEY > was/in/old; echo $KEY > busy/old; echo x > appended`, `
		echo true > clean; echo 'x^ not zlib' > busy/new; echo $KEY > skipped; echo $KEY > ../outside/file
		echo $KEY >> appended; touch -d 2001-01-01 appended
		echo "a $KEY" | base64 -w 20 > base64; echo $KEY $OTHER > both
		echo $KEY $KEY $KEY | gzip > gzip; seq 50000 | cat gzip - > gzip-damaged
		truncate -s 1T sparse; echo $KEY >> sparse
		ln -s $KEY link; ln -s ../outside away; ln -s ../outside/file away-file; mkfifo pipe
		mkdir -p name/$KEY; touch name/$KEY/inner "named-$OTHER"; mv was renamed`)
	const copies = "appended base64 both both gzip gzip-damaged link name/*** named-*** renamed/in/old sparse"
	const state = "find . -printf '%P %m %C@\n' | sort"
	before := tr.sh(state)
	tr.finds(false, copies)
	equal(t, tr.sh(state), before)
	tr.finds(true, copies)
	equal(t, tr.names(), "away away-file busy busy/new busy/old clean name name/made-up old pipe renamed renamed/in skipped")
	equal(t, tr.sh("cat ../outside/file"), value)
}

func TestAGitObjectIsUnpacked(t *testing.T) {
	testenv.Program(t, "git", "git")
	tr := newTree(t, "git init -q", "")
	id := tr.sh("(seq 1000; echo $KEY) | git hash-object -w --stdin")
	tr.finds(false, ".git/objects/"+id[:2]+"/"+id[2:])
}

func TestAValueIsFoundAcrossChunks(t *testing.T) {
	tr := newTree(t, "", "")
	for i := range len(value) {
		must(t, os.WriteFile(fmt.Sprint(tr.path, "/", i), append(bytes.Repeat([]byte(" "), chunkBytes-i), value...), 0o600))
	}
	_, err := tr.find(true)
	must(t, err)
	equal(t, tr.names(), "")
}

func TestAttributes(t *testing.T) {
	tr := newTree(t, "mkdir folder; touch file folder/kept", "")
	for _, name := range []string{"/file", "/folder", ""} {
		if err := unix.Setxattr(tr.path+name, "user.note", []byte(value), 0); err != nil {
			t.Skipf("this file system has no attributes: %v", err)
		}
	}
	tr.finds(false, ". file folder")
	tr.finds(true, ". file folder")
	tr.finds(true, "")
	equal(t, tr.names(), "folder folder/kept")
}

func TestModesHideNothing(t *testing.T) {
	tr := newTree(t, "mkdir shut; chmod 0 shut", `mkdir -p a/b "$OTHER/in"; echo $KEY > a/b/copy; touch a/b/clean "$OTHER/in/x"
		chmod 0 a/b/* a/b "$OTHER/in" "$OTHER"; chmod 100 a`)
	if got, err := tr.find(false); os.Geteuid() != 0 {
		equal(t, got, "***")
		if text := fmt.Sprint(err); !strings.Contains(text, `cannot check "a"`) || !strings.Contains(text, `"***"`) || strings.Contains(text, "shut") {
			t.Errorf("got %v", err)
		}
	}
	must(t, os.Chmod(tr.path, 0))
	tr.finds(true, "*** a/b/copy")
	info, err := os.Stat(tr.path)
	must(t, errors.Join(err, os.Chmod(tr.path, 0o700)))
	equal(t, info.Mode().String(), "d---------")
	equal(t, tr.sh("stat -c %a a a/b; chmod 700 a a/b shut; stat -c %a a/b/clean; ls . a/b"), "100 0 0 .: a shut a/b: clean")
}

func TestAShutFolderIsOpenedWhereAHandleNeedsTheRightToRead(t *testing.T) {
	shut := t.TempDir() + "/shut"
	must(t, os.Mkdir(shut, 0))
	if err := unix.Fchmodat(unix.AT_FDCWD, shut, 0, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		t.Skip("this needs Linux 6.6: ", err)
	}
	asOnMac := func(dir int, name string, flags int) (int, error) {
		if info, _ := nofollow.StatAt(dir, name); info.Mode&0o400 == 0 {
			return -1, unix.EACCES
		}
		return unix.Openat(dir, name, flags|unix.O_CLOEXEC, 0)
	}
	if _, err := openFolder(unix.AT_FDCWD, shut, asOnMac, false); !errors.Is(err, unix.EACCES) {
		t.Fatalf("a look got %v", err)
	}
	f, err := openFolder(unix.AT_FDCWD, shut, asOnMac, true)
	must(t, err)
	f.close()
	info, err := os.Stat(shut)
	must(t, err)
	equal(t, info.Mode().String(), "d---------")
}

func TestWhatCannotBeCheckedIsReportedOrRemoved(t *testing.T) {
	tr := newTree(t, "", "echo $KEY > copy")
	var member bytes.Buffer
	packer := gzip.NewWriter(&member)
	_, err := packer.Write(make([]byte, 8<<20))
	must(t, errors.Join(err, packer.Close(), os.WriteFile(tr.path+"/bomb", bytes.Repeat(member.Bytes(), 12), 0o600)))
	dir, err := unix.Open(tr.path, unix.O_PATH, 0)
	for i := 0; i < 3000 && err == nil; i++ {
		above := dir
		must(t, unix.Mkdirat(above, "deep", 0o700))
		dir, err = unix.Openat(above, "deep", unix.O_PATH, 0)
		unix.Close(above)
	}
	must(t, errors.Join(err, unix.Symlinkat(value, dir, "link"), unix.Close(dir)))

	got, err := tr.find(false)
	if text := fmt.Sprint(err); got != "copy" || !strings.Contains(text, "folders deep") || !strings.Contains(text, `"bomb"`) {
		t.Errorf("got %q, %v", got, err)
	}
	tr.finds(true, "copy")
	equal(t, tr.sh("ls; find . -mindepth 1 | wc -l"), fmt.Sprint("deep ", maxDepth))
}

func TestAFolderInsideAnotherKeepsItsRules(t *testing.T) {
	tr := newTree(t, "", "mkdir project; echo $KEY | tee a > project/b")
	copies, err := Find(t.Context(), []Folder{{tr.path, "/tmp", true}, {tr.path + "/project", "", false}, {tr.path + "/none", "/none", true}}, tr.since, secrets, nil)
	must(t, err)
	equal(t, fmt.Sprint(copies), fmt.Sprint([]wire.SecretCopy{{Name: "KEY", Path: "/tmp/a", Removed: true}, {Name: "KEY", Path: "b"}}))
	equal(t, tr.names(), "project project/b")
}

func TestOneFileIsLookedAt(t *testing.T) {
	tr := newTree(t, "echo $KEY > old", "echo $KEY > copy; touch clean")
	copies, err := Find(t.Context(), []Folder{{Path: tr.path + "/old"}, {Path: tr.path + "/clean"}, {Path: tr.path + "/copy", Shown: "/copy"}}, tr.since, secrets, nil)
	must(t, err)
	equal(t, fmt.Sprint(copies), fmt.Sprint([]wire.SecretCopy{{Name: "KEY", Path: "/copy"}}))
}

func TestALackOfDescriptorsRemovesNothing(t *testing.T) {
	tr := newTree(t, "", "touch clean")
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	_, err := Find(t.Context(), []Folder{{Path: tr.path, Remove: true}}, tr.since, secrets, func(string) bool {
		return unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}) != nil
	})
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
	if equal(t, tr.names(), "clean"); !errors.Is(err, unix.EMFILE) {
		t.Errorf("got %v", err)
	}
}

func TestOtherMountsAreOnlyLookedAt(t *testing.T) {
	const inside = "SWEEP_TEST_HAS_MOUNTS"
	if os.Getenv(inside) == "" {
		testenv.Containers(t)
		cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), inside+"=1"), &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER, Unshareflags: unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	tr := newTree(t, "", "mkdir -p folder $OTHER/folder; touch file; echo $KEY > ../outside/copy")
	for target, source := range map[string]string{"folder": "", secrets[2].Value + "/folder": "", "file": "/copy"} {
		must(t, unix.Mount(tr.path+"/../outside"+source, tr.path+"/"+target, "", unix.MS_BIND, ""))
		t.Cleanup(func() { must(t, unix.Unmount(tr.path+"/"+target, 0)) })
	}
	tr.finds(false, "*** ***/folder/copy file folder/copy")
	copies, err := Find(t.Context(), []Folder{{Path: tr.path, Remove: true}}, tr.since, secrets, nil)
	if len(copies) != 1 || copies[0].Removed || !errors.Is(err, unix.EXDEV) {
		t.Errorf("got %v, %v", copies, err)
	}
	equal(t, tr.sh("cat ../outside/copy"), value)
}

func TestAFolderThatBecomesALinkLeadsNowhere(t *testing.T) {
	tr := newTree(t, "", "mkdir a; ln -s ../outside b; echo $KEY > ../outside/copy")
	ctx, stop := context.WithCancel(t.Context())
	var swapping sync.WaitGroup
	swapping.Go(func() {
		for ctx.Err() == nil {
			_, _ = os.Mkdir(tr.path+"/a", 0o700), os.Symlink("../outside", tr.path+"/b")
			_ = unix.Renameat2(unix.AT_FDCWD, tr.path+"/a", unix.AT_FDCWD, tr.path+"/b", unix.RENAME_EXCHANGE)
		}
	})
	for range 500 {
		got, _ := tr.find(true)
		equal(t, got, "")
	}
	stop()
	swapping.Wait()
	equal(t, tr.sh("cat ../outside/copy"), value)
}

func TestASweepEndsWithItsContext(t *testing.T) {
	tr := newTree(t, "", "for i in $(seq 2000); do echo $KEY > $i; done")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	copies, err := Find(ctx, []Folder{{Path: tr.path, Remove: true}}, tr.since, secrets, func(string) bool { stop(); return false })
	if len(copies) > 100 || !errors.Is(err, context.Canceled) {
		t.Errorf("got %d copies, %v", len(copies), err)
	}
	got, err := tr.find(true)
	if must(t, err); len(strings.Fields(got)) != maxCopies || tr.names() != "" {
		t.Error("too many were reported, or some were left")
	}
}

func TestWipe(t *testing.T) {
	tr := newTree(t, "mkdir -p kept empty was; touch old changed kept/old was/old ../outside/file", `
		echo x > changed; touch kept/new; mkdir -p new/in; touch new/in/x; chmod 0 new/in; mv was $OTHER; ln -s ../outside link; mkfifo pipe`)
	must(t, Wipe(tr.path, tr.since))
	equal(t, tr.names(), "empty kept kept/old old")
	equal(t, tr.sh("ls ../outside"), "file")
}

func BenchmarkUnchangedTree(b *testing.B) {
	tr := newTree(b, "for a in $(seq 140); do mkdir -p $a/{1..200}; touch $a/{1..200}/{1..10}; done", "")
	for b.Loop() {
		tr.finds(false, "")
	}
}
