package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api"
	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// answerTimeout bounds the wait for a controller that is stuck.
const answerTimeout = 30 * time.Second

func newUpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start the controller, in the foreground",
		Long: `Start the controller, which serves workspaces, turns and commands over HTTP on
127.0.0.1 and keeps containers ready. koloni run goes through it while it is up.
It opens the page, and prints a line for each card and each secret at risk. Each
start makes a new page key. Stop it with Ctrl-C or koloni down.`,
		Example: `  koloni up
  koloni up --port 0 --json     # any free port; prints {"url": ..., "key_file": ...}
  koloni up --log-format json   # log each turn and command, for a collector`,
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	port := cmd.Flags().Int("port", 0, "listen on port `N`; 0 picks a free one (default: the port setting)")
	noBrowser := cmd.Flags().Bool("no-browser", false, "do not open the page")
	mustOpen := cmd.Flags().Bool("open", false, "open the page even with --json, or with no terminal")
	asJSON := jsonFlag(cmd)
	complete(cmd, "port", cobra.NoFileCompletions)
	logging := addLogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		defer logging.open()()
		defer func() {
			if err != nil && !logging.isPlain() {
				logs.Failure(err, "the controller failed")
				err = errTold
			}
		}()
		ctx := untilStopSignal(cmd.Context())
		dirs, err := config.FindDirs()
		if err != nil {
			return err
		}
		settings, err := config.NewSource(dirs).Current()
		if err != nil {
			return err
		}
		if !cmd.Flags().Changed("port") {
			*port = settings.Port
		}
		var open func(link string) bool
		if !*noBrowser && (*mustOpen || !*asJSON && atADesk()) {
			open = findBrowser() // which is done with the record before the controller opens it
		}
		controller, err := api.Start(api.Options{Dirs: dirs, Port: *port, Version: currentVersion(), OnEvent: logEvent, Unattended: startTriggers})
		if err != nil {
			return err
		}
		if *asJSON {
			// The controller is of use even if nobody reads this.
			_ = printJSON(struct {
				URL     string `json:"url"`
				KeyFile string `json:"key_file"`
			}{controller.URL(), controller.KeyFile()})
		}
		if !logging.isPlain() {
			slog.Log(ctx, logs.LevelNotice, "listening", "url", controller.URL(), "key_file", controller.KeyFile(), "version", currentVersion())
		} else if !*asJSON {
			say("listening on %s\nopen its page with koloni open\nthe page key is in %s\nstop with Ctrl-C or koloni down", controller.URL(), controller.KeyFile())
		}
		if open != nil {
			go showPage(ctx, controller, open)
		}
		err = controller.Serve(ctx)
		slog.Info("stopped")
		return err
	}
	return cmd
}

// untilStopSignal ends at the first signal to stop. A second one is not caught.
func untilStopSignal(ctx context.Context) context.Context {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	// A closed output, as after up --json | head -1, is no reason to stop.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, signals...)
	context.AfterFunc(ctx, stop)
	return ctx
}

func newDownCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "down",
		Short:             "Stop the controller and all its commands",
		Long:              "Stop the controller and all its commands, and wait until it is gone.",
		Example:           "  koloni down",
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), answerTimeout)
			defer cancel()
			controller, err := client.Find()
			if err == nil {
				err = controller.Shutdown(ctx)
			}
			if errors.Is(err, client.ErrNoController) {
				say("no controller was running")
				return nil
			}
			return err
		},
	}
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say what is running",
		Long:  "Say where the controller is and what runs in it. The exit status is 1 if none is up.",
		Example: `  koloni status
  koloni status --json | jq -r .url`,
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var projectDir string
	projectFlag(cmd, &projectDir)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// Settings that cannot be read are for the doctor to report.
		if settings, err := projectSettings(projectDir); err == nil {
			defer mentionTrust(settings)
		}
		type report struct {
			Up bool `json:"up"`
			*wire.Status
		}
		status, err := fetchStatus(cmd.Context())
		switch absent := errors.Is(err, client.ErrNoController); {
		case absent && *asJSON:
			return cmp.Or(printJSON(report{}), errAnswerIsNo)
		case absent:
			say("%v", err)
			return errAnswerIsNo
		case err != nil:
			return err
		case *asJSON:
			return printJSON(report{true, &status})
		}
		return printStatus(status)
	}
	return cmd
}

func projectSettings(projectDir string) (*config.Settings, error) {
	project, _, err := findProject(projectDir)
	if err != nil {
		return nil, err
	}
	dirs, err := config.FindDirs()
	if err != nil {
		return nil, err
	}
	return config.NewSource(dirs).For(project)
}

func fetchStatus(ctx context.Context) (wire.Status, error) {
	controller, err := mindVersion(client.Find())
	if err != nil {
		return wire.Status{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return controller.Status(ctx)
}

func printStatus(status wire.Status) error {
	if status.Engine == "" {
		say("no command can run; koloni doctor says why")
	}
	fmt.Printf("koloni %s is up at %s (process %d, %s engine, for %s)\n",
		status.Version, status.URL, status.PID, cmp.Or(status.Engine, "no"), span(time.Duration(status.UptimeS)*time.Second))
	if len(status.Workspaces) > 0 {
		fmt.Println()
		t := newTable("WORKSPACE", "NAME", "TURN", "PROJECT")
		for _, w := range status.Workspaces {
			t.row(w.ID, cmp.Or(w.Name, "-"), cmp.Or(w.Turn, "-"), w.Project)
		}
		if err := t.Flush(); err != nil {
			return err
		}
	}
	if load := status.Load; load.Queued > 0 || load.Refused > 0 {
		fmt.Printf("\nActions: %d running, %d queued, %d refused for a full queue.\n", load.Running, load.Queued, load.Refused)
	}
	if len(status.Running) == 0 {
		fmt.Println("No command is running.")
		return nil
	}
	fmt.Println()
	t := newTable("ID", "WORKSPACE", "TIME", "COMMAND")
	for _, c := range status.Running {
		since := span(time.Since(c.StartedAt))
		if c.Queued {
			since += ", queued"
		}
		t.row(c.ID, c.Workspace, since, brief(describeAction(c.Action, c.Command)))
	}
	return t.Flush()
}
