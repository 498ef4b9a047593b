package orchestrator

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// A Browser is a program of the person's that no agent can have written.
type Browser struct {
	runner           hooks.Runner
	path, searchPath string
	args             []string
}

// FindBrowser returns the first of $BROWSER's commands that can be run, or with
// none xdg-open.
func (o *Orchestrator) FindBrowser() (Browser, error) {
	runner, err := o.programs.runner()
	if err != nil {
		return Browser{}, err
	}
	var first error
	for _, command := range filepath.SplitList(cmp.Or(os.Getenv("BROWSER"), hostos.Opener)) {
		words := strings.Fields(command)
		if _, err := os.Stat(command); err == nil && filepath.IsAbs(command) {
			words = []string{command} // whose spaces are its own
		}
		if len(words) == 0 {
			continue
		}
		path, searchPath, err := runner.Find(words[0], words[1:]...)
		if err == nil {
			return Browser{runner, path, searchPath, words[1:]}, nil
		}
		first = cmp.Or(first, err)
	}
	return Browser{}, cmp.Or(first, errors.New("BROWSER names no program"))
}

// Open starts the browser, which outlives this process. link takes the place of %s, or else comes last.
func (b Browser) Open(link string) error {
	var args []string
	for _, arg := range b.args {
		args = append(args, strings.ReplaceAll(arg, "%s", link))
	}
	if slices.Equal(args, b.args) {
		args = append(args, link)
	}
	cmd := exec.Command(b.path, args...)
	cmd.Dir, cmd.SysProcAttr = b.runner.Dir, &syscall.SysProcAttr{Setsid: true}
	// xdg-open would try the commands in BROWSER that were passed over.
	cmd.Env = append(b.runner.Environ(cmd.Environ(), b.searchPath), "BROWSER=")
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // How it ends is its own affair.
	return nil
}
