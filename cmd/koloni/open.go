package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/koloni-dev/koloni/api"
	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
)

// returnTime is how long koloni up gives a page that is open already to sign in again.
const returnTime = 2 * time.Second

func newOpenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "open [CARD|WORKSPACE]",
		Short: "Open the page in your browser",
		Long: `Open the controller's page with $BROWSER or xdg-open, and print the link. The link
lets one browser in, within a minute. That browser then stays signed in, also
across restarts, until it has gone 30 days without use.`,
		Example: `  koloni open
  koloni open fix-login         # at that workspace
  koloni open --no-browser      # only print the link
  koloni open --sign-out        # sign every browser out`,
		Args:              atMost(1),
		ValidArgsFunction: completeCardIDs,
	}
	var projectDir string
	projectFlag(cmd, &projectDir)
	noBrowser := cmd.Flags().Bool("no-browser", false, "only print the link")
	signOut := cmd.Flags().Bool("sign-out", false, "sign every browser out, and open nothing")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), answerTimeout)
		defer cancel()
		if *signOut {
			return signAllOut(ctx, cmd, args)
		}
		controller, err := mindVersion(client.Find())
		if errors.Is(err, client.ErrNoController) {
			return fault.Unavailable.Errorf("no controller is up, so there is no page. Start one with: koloni up")
		}
		var place string
		if err == nil && len(args) > 0 {
			place, err = placeOf(ctx, controller, projectDir, args[0])
		}
		if err != nil {
			return err
		}
		code, err := controller.PageCode(ctx)
		if err != nil {
			return err
		}
		if code.Link += place; *asJSON {
			return printJSON(code)
		}
		fmt.Println(code.Link)
		opened := !*noBrowser && findBrowser()(code.Link)
		say("the link works once, within a minute")
		if address, err := url.Parse(code.Link); err == nil && (!opened || os.Getenv("SSH_CONNECTION") != "") {
			say("from another machine, first forward the port under the same number: ssh -L %s:%s HOST", address.Port(), address.Host)
		}
		return nil
	}
	return cmd
}

func signAllOut(ctx context.Context, cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageError(cmd, "--sign-out opens nothing, and did not expect the argument %q", args[0])
	}
	err := with(openBackend, func(b backend) error { return b.SignOut(ctx, wire.AllPairings) })
	if err == nil {
		say("every browser is signed out")
	}
	return err
}

// placeOf returns what a link needs in order to open at a workspace or a card.
func placeOf(ctx context.Context, controller *client.Client, projectDir, name string) (string, error) {
	w, err := resolveWorkspace(ctx, backend{Client: controller}, projectDir, name)
	if !errors.Is(err, fault.NotFound) {
		return "&to=/workspaces/" + w.ID, err
	}
	card, err := controller.Card(ctx, name)
	if errors.Is(err, fault.NotFound) || name == "" {
		err = fault.NotFound.Errorf("%.120q is neither a workspace of this project nor a card. koloni workspaces and koloni cards list them", name)
	}
	return "&to=/cards/" + card.ID, err
}

// findBrowser returns a function that opens a link, or else tells why it cannot.
func findBrowser() (open func(link string) bool) {
	var browser orchestrator.Browser
	missing := with(openLocal, func(b backend) (err error) {
		browser, err = b.own.FindBrowser()
		return err
	})
	return func(link string) bool {
		err := missing
		if err == nil {
			err = browser.Open(link)
		}
		if err != nil {
			say("no browser was opened: %v. Set BROWSER, or use the link that koloni open prints", err)
		}
		return err == nil
	}
}

// atADesk reports whether a person has started this, where a browser can appear.
func atADesk() bool {
	return term.IsTerminal(2) && os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY")+os.Getenv("BROWSER") != ""
}

// showPage opens the page of a controller that has just started, unless it is open already.
func showPage(ctx context.Context, controller *api.Controller, open func(link string) bool) {
	waiting, cancel := context.WithTimeout(ctx, returnTime)
	defer cancel()
	if !controller.AwaitPage(waiting) && ctx.Err() == nil {
		open(controller.PageCode().Link)
	}
}
