package hooks

import (
	"os/exec"
	"sync"
	"syscall"
)

// A group is a process group that cannot outlive koloni. Its leader waits on a
// pipe that only koloni holds, and then kills the group: the kernel's
// parent-death signal would reach the hook, but not its children.
type group struct {
	id int
	// end kills every member. It may be called again.
	end func()
}

const (
	leaderShell  = "/bin/sh"
	leaderScript = `trap '' HUP INT QUIT TERM; read -r _; kill -s KILL 0`
)

func startGroup(f *finder) (*group, error) {
	if err := f.checkPlace(leaderShell); err != nil {
		return nil, err
	}
	leader := exec.Command(leaderShell, "-c", leaderScript)
	leader.Dir, leader.Env = "/", []string{}
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}
	id := leader.Process.Pid
	return &group{id: id, end: sync.OnceFunc(func() {
		// The id cannot be reused before the leader is waited for.
		_ = syscall.Kill(-id, syscall.SIGKILL)
		_ = leader.Wait()
	})}, nil
}

// member returns the attributes that start a process in the group.
func (g *group) member() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
}
