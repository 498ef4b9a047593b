package native

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
)

func TestConformance(t *testing.T) {
	testenv.Containers(t)
	enginetest.Run(t, New())
}

func TestConformanceWithoutCgroups(t *testing.T) {
	testenv.Containers(t)
	if findCgroupHome() == nil {
		t.Skip("this user has no cgroups, so TestConformance ran without them")
	}
	enginetest.Run(t, &Engine{cgroups: func() *cgroupHome { return nil }})
}

func TestRefusesWhatItDoesNotImplement(t *testing.T) {
	for name, change := range map[string]func(*specs.Spec){
		"Process.ApparmorProfile":       func(s *specs.Spec) { s.Process.ApparmorProfile = "strict" },
		"Process.Capabilities.Bounding": func(s *specs.Spec) { s.Process.Capabilities.Bounding = []string{"CAP_CHOWN"} },
		"Process.User":                  func(s *specs.Spec) { s.Process.User.UID++ },
		"Hooks.Poststop":                func(s *specs.Spec) { s.Hooks = &specs.Hooks{Poststop: []specs.Hook{{Path: "/bin/true"}}} },
		"Linux.Sysctl":                  func(s *specs.Spec) { s.Linux.Sysctl = map[string]string{"kernel.shmmax": "1"} },
		"Linux.Resources.CPU.Shares":    func(s *specs.Spec) { s.Linux.Resources.CPU = &specs.LinuxCPU{Shares: new(uint64(0))} },
		"Linux.Namespaces":              func(s *specs.Spec) { s.Linux.Namespaces[0].Path = "/proc/1/ns/pid" },
		"Linux.Seccomp.DefaultAction":   func(s *specs.Spec) { s.Linux.Seccomp.DefaultAction = specs.ActAllow },
		"Linux.Seccomp.ListenerPath":    func(s *specs.Spec) { s.Linux.Seccomp.ListenerPath = "/socket" },
		"writable Root":                 func(s *specs.Spec) { s.Root.Readonly = false },
		"RLIMIT_CPU":                    func(s *specs.Spec) { s.Process.Rlimits[0].Type = "RLIMIT_CPU" },
		"rshared":                       func(s *specs.Spec) { s.Mounts[0].Options = []string{"rshared"} },
		"sysfs":                         func(s *specs.Spec) { s.Mounts = append(s.Mounts, specs.Mount{Type: "sysfs", Destination: "/sys"}) },
		"/etc/shadow":                   func(s *specs.Spec) { s.Linux.MaskedPaths = []string{"/etc/shadow"} },
	} {
		spec, err := engine.Sandbox{Rootfs: t.TempDir(), MemoryBytes: 1 << 30, Pids: 10}.Spec(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		change(spec)
		if _, err := newBlueprint(spec); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestKilledKeeperIsReportedAndClearedAway(t *testing.T) {
	testenv.Containers(t)
	f := enginetest.NewFixture(t, New())
	template := f.Template()
	container, err := template.Create(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	s := f.Space.(*space)
	if err := s.keeper.Kill(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(30 * time.Second); s.keeper.Signal(syscall.Signal(0)) == nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the keeper is still there")
		}
	}
	if err := container.Start(engine.Process{Args: []string{"true"}}); !errors.Is(err, engine.ErrLost) {
		t.Errorf("a prepared container gave %v", err)
	}
	if _, err := template.Create(t.Context()); !errors.Is(err, engine.ErrLost) {
		t.Errorf("the template gave %v", err)
	}
	container.Close()
	s.Close()
	for _, pattern := range s.cgroups.patterns() {
		if left, _ := filepath.Glob(pattern); len(left) > 0 {
			t.Errorf("cgroups are left: %v", left)
		}
	}
}

func TestAKeeperThatIsStartedAheadIsUsedOnceOrEnded(t *testing.T) {
	testenv.Containers(t)
	for _, used := range []bool{true, false} {
		e := New()
		drop := e.OpenAhead()
		ahead, err := (*e.ahead.Load())()
		if err != nil {
			t.Fatal(err)
		}
		for i := 0; used && i < 2; i++ {
			opened, err := e.Open(t.Context(), t.TempDir())
			if err != nil || (opened == ahead) != (i == 0) {
				t.Fatalf("Open %d took the keeper: %v (%v)", i, opened == ahead, err)
			}
			defer opened.Close()
		}
		drop()
		if open := ahead.socket.SetDeadline(time.Time{}) == nil; open != used {
			t.Errorf("the keeper was used: %v, and is open: %v", used, open)
		}
	}
}

func TestCureNamesTheSettingAndTheFix(t *testing.T) {
	for _, c := range []struct{ setting, value, fix string }{
		{"kernel.apparmor_restrict_unprivileged_userns", "1", "userns,\n}\nEOF\nsudo apparmor_parser -r /etc/apparmor.d/koloni"},
		{"kernel.unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone = 1"},
		{"user.max_user_namespaces", "0", "user.max_user_namespaces = 15000"},
		{"kernel.osrelease", "5.10.0-30-amd64", "5.14 or later"},
		{"none", "", "seccomp=koloni-seccomp.json"},
	} {
		err := explainRefusal(os.ErrPermission, func(name string) string { return map[string]string{c.setting: c.value}[name] })
		if !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), c.fix) {
			t.Errorf("%s = %s: got %v", c.setting, c.value, err)
		}
	}
}

func TestCgroupV2HomeIsTheNearestThatDelegates(t *testing.T) {
	top := t.TempDir()
	const own = "/user.slice/user@1000.service/app.slice/terminal.scope"
	if err := os.MkdirAll(top+own, 0o755); err != nil {
		t.Fatal(err)
	}
	mounts := []*mountinfo.Info{{Root: "/", Mountpoint: top, FSType: "cgroup2", VFSOptions: "rw,nsdelegate"}}
	if home := chooseCgroupHome("0::"+own+"\n", mounts); home != nil {
		t.Errorf("with no controllers, got %+v", home)
	}
	for dir, controllers := range map[string]string{"/user.slice/user@1000.service": "cpu memory pids", filepath.Dir(own): "pids"} {
		for file, content := range map[string]string{"cgroup.subtree_control": controllers, "cgroup.procs": ""} {
			if err := os.WriteFile(filepath.Join(top, dir, file), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	if home := chooseCgroupHome("0::"+own+"\n", mounts); home == nil || !home.v2 || home.memory != top+"/user.slice/user@1000.service" {
		t.Errorf("got %+v", home)
	}
}

func TestASweepFromAnotherPIDNamespaceTakesOnlyTheCgroupsOfTheDead(t *testing.T) {
	const sweeper = "KOLONI_TEST_SWEEPER"
	if os.Getenv(sweeper) != "" {
		New().Sweep()
		return
	}
	testenv.Containers(t)
	home := findCgroupHome()
	if home == nil || os.Getuid() != 0 {
		t.Skip("this needs root, and cgroups")
	}
	live, err := newCgroupSet(home).take(limits{1 << 30, 10})
	if err != nil {
		t.Fatal(err)
	}
	defer live.remove()
	dead := filepath.Join(home.pids, newCgroupSet(home).prefix+"1")
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), sweeper+"=1"), &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
	if err := errors.Join(os.Mkdir(dead, 0o755), cmd.Run()); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(live.dirs[0]); err != nil {
		t.Errorf("a live one gave %v", err)
	}
	if os.Remove(dead) == nil {
		t.Error("a dead one was left")
	}
}

func TestARefusalOfALaterStepHasTheCures(t *testing.T) {
	testenv.Containers(t)
	runtime.LockOSThread() // for good: the keeper gets this thread's filter
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PIVOT_ROOT, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatal(errno)
	}
	f := enginetest.NewFixture(t, New())
	_, err := f.Space.Load(t.Context(), f.Spec())
	if !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "pivot_root") || !strings.Contains(err.Error(), "Or start Docker") {
		t.Errorf("got %v", err)
	}
}

// Only on v2 is a container made by clone3. A machine that keeps its controllers on v1 can still try that.
func TestAContainerStartsInsideACgroupOfV2(t *testing.T) {
	testenv.Containers(t)
	membership, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	_, own := ownCgroup("", string(membership), mounts)
	if !writable(own) || !writable(own+"/cgroup.procs") {
		t.Skip("this user may make no cgroup of v2")
	}
	f := enginetest.NewFixture(t, &Engine{cgroups: func() *cgroupHome { return &cgroupHome{v2: true, memory: own, pids: own} }})
	made, set := f.Template(), f.Space.(*space).cgroups
	dir := filepath.Join(own, set.prefix+"0")
	unlock, err := makeLocked(dir)
	fd, openErr := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err = errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	set.give(&cgroup{limits: made.(*template).limits, dirs: []string{dir}, unlocks: []func(){unlock}, joining: []int{fd}}, nil)
	container, err := made.Create(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer container.Close()
	if inside, err := os.ReadFile(dir + "/cgroup.procs"); len(inside) == 0 {
		t.Errorf("the cgroup is empty: %v", err)
	}
	if err := container.Start(engine.Process{Args: []string{"true"}, Env: []string{"PATH=/usr/bin:/bin"}, Cwd: "/"}); err != nil {
		t.Error(err)
	}
}
