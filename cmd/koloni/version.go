package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/client"
)

// version is set by a build with -ldflags "-X main.version=v1.2.3".
var version string

func currentVersion() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "devel"
}

var toldOfVersion sync.Once

// mindVersion passes a controller on, and says if it is from another version, as after an upgrade.
// That one refuses each route and field that it does not know, so going on is safe.
func mindVersion(controller *client.Client, err error) (*client.Client, error) {
	if err == nil && controller.Version() != currentVersion() {
		toldOfVersion.Do(func() {
			say("this is koloni %s, and the controller that does its work is %s. Restart it when its turns are done: koloni down && koloni up, or for the service: systemctl --user restart koloni",
				currentVersion(), cmp.Or(controller.Version(), "older"))
		})
	}
	return controller, err
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print koloni's version",
		Example:           "  koloni version --json",
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if *asJSON {
			return printJSON(map[string]string{"version": currentVersion(), "go": runtime.Version(), "platform": platform})
		}
		_, err := fmt.Printf("koloni %s (%s, %s)\n", currentVersion(), runtime.Version(), platform)
		return err
	}
	return cmd
}
