package main

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// rivalTime is how long a controller that another koloni is starting gets to come up.
const rivalTime = 2 * time.Second

// findOrStartController starts one in the background if none is up. It outlives this process.
func findOrStartController(dirs config.Dirs, withPage bool) (controller *client.Client, started bool, err error) {
	if controller, err = mindVersion(client.FindIn(dirs.State)); !errors.Is(err, client.ErrNoController) {
		return controller, false, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, false, err
	}
	log, err := os.OpenFile(filepath.Join(dirs.State, "controller.log"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, false, err
	}
	defer log.Close()
	up := exec.Command(self, "up", "--json", "--open="+strconv.FormatBool(withPage))
	up.Dir, up.Stderr, up.SysProcAttr = "/", log, &syscall.SysProcAttr{Setsid: true}
	if os.Getenv("KOLONI_HOME") != "" {
		up.Env = append(os.Environ(), "KOLONI_HOME="+dirs.Config) // which may have been relative
	}
	announcement, err := up.StdoutPipe()
	if err == nil {
		err = up.Start()
	}
	if err != nil {
		return nil, false, err
	}
	started = bufio.NewScanner(announcement).Scan()
	go up.Wait() //nolint:errcheck // Its log says why it ended.
	for deadline := time.Now().Add(rivalTime); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if controller, err = client.FindIn(dirs.State); err == nil {
			return controller, started, nil
		}
	}
	why, _ := os.ReadFile(log.Name())
	return nil, false, fault.Unavailable.Errorf("the controller did not start, which koloni up does by hand: %s", strings.ReplaceAll(string(why), prefix, ""))
}
