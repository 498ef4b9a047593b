package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
)

// A Cell is the enclosure of a coding agent's client, for one turn. That turn's
// commands share nothing with it: no file, no port, no grant and no secret.
type Cell struct {
	// Program is the client's. Dir is a folder for its files, at the same path inside. It goes with the workspace.
	Program, Dir string
	// Listener is on its loopback.
	Listener net.Listener

	enclosure *enclosure
	life      *lifetime
	release   func()
}

// NewCell readies one for the client of this name, with what its model takes. The turn cannot end before it is closed.
func (o *Orchestrator) NewCell(ctx context.Context, turnID, client string, model wire.Grants) (_ *Cell, err error) {
	t := o.liveTurn(turnID)
	if t == nil {
		return nil, fault.Conflict.Errorf("the turn %s has ended, so %s was not started", turnID, client)
	}
	life, stop := t.life.begin()
	if stop != nil {
		return nil, turnIsOver(stop)
	}
	c, w := &Cell{life: life}, t.workspace
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	var install string
	if c.Program, install, err = o.FindInstall(client, w.stored.Project); err != nil {
		return nil, err
	}
	commands := t.lastView()
	model.Read = append(slices.Clip(model.Read), install)
	loans, err := o.lendToClient(ctx, t, commands, model.Secrets)
	if err != nil {
		return nil, err
	}
	dir := o.ClientDir(w.stored.ID, client)
	if err := os.MkdirAll(filepath.Join(dir, "files"), 0o700); err != nil {
		return nil, err
	} else if c.Dir, err = filepath.EvalSymlinks(filepath.Join(dir, "files")); err != nil {
		return nil, err
	}
	e, err := o.newEnclosure(enclosed{workspace: w, rules: commands.Rules, dir: dir, grants: model, loans: loans, advise: adviseClient})
	if err != nil {
		return nil, err
	}
	// A model sees what commands print, and an honest env prints the canary. It trips when a command or a fetch sends it.
	e.policy.Canary, e.view = "", e.view.Housing(c.Dir)
	c.enclosure, c.release = e, e.sandbox.Retain()
	if err := e.connect(true); err != nil {
		return nil, err
	}
	c.Listener, err = e.sandbox.Listen(ctx)
	return c, err
}

func adviseClient(wire.Access, netpolicy.Need) string {
	return "A client reaches only the host of its model's key"
}

// FindInstall returns a client's program, and the file or folder that holds it.
func (o *Orchestrator) FindInstall(client, project string) (program, install string, err error) {
	found, err := o.findClient(client, project, nil) // The turn's own paths to write have been noted.
	if err != nil {
		return "", "", err
	}
	target, err := filepath.EvalSymlinks(found.Path)
	// A package may need any of its neighbours. Another program may be a version manager, which goes by the name of its link.
	if above, _, isPackage := strings.Cut(target, "/node_modules/"); isPackage {
		return target, above + "/node_modules", err
	}
	return found.Path, target, err
}

// lendToClient has the keys masked, and looked for in the turn's work, before anything has them.
func (o *Orchestrator) lendToClient(ctx context.Context, t *turn, commands *sandbox.View, keys []wire.Secret) (secrets.Loans, error) {
	loans, err := o.loansOf(ctx, t, keys, commands.Rules.Secrets)
	if err != nil {
		return nil, err
	} else if loans.AnyByValue() {
		return nil, fault.Invalid.Errorf("the model's key %s has no host, so the client would hold its value; give its host", loans.ByValue()[0].Name)
	}
	t.secrets.clients.Store(&loans)
	o.hideWhileInUse(t.workspace, loans.Values().Hidden)
	given := environment(commands, os.LookupEnv, nil, t.grants.Env, "")
	for _, secret := range t.secrets.current().All() {
		given[secret.Name] = secret.Value
	}
	for _, key := range loans.All() {
		for name, value := range given {
			if strings.Contains(value, key.Value) {
				return nil, fault.Refused.Errorf("the commands would get the model's key too, as %s. Take that out of their secrets and variables; under [[secrets]], add ask = true", name)
			}
		}
	}
	return loans, nil
}

// Env returns the image's variables, those that it was granted, and the placeholders.
func (c *Cell) Env() []string { return c.enclosure.environment(c.enclosure.grants.Env, c.Dir) }

// A CellRun is one run of a Cell's Program.
type CellRun struct {
	Args, Env []string
	Cwd       string
	Stdin     io.Reader
	// Stdout and Stderr get masked text. A nil Stderr is Stdout.
	Stdout, Stderr io.Writer
}

// Run returns the exit code. If ctx or the turn ends first, the error is the *sandbox.Stop.
func (c *Cell) Run(ctx context.Context, run CellRun) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.life.ctx, func() { cancel(context.Cause(c.life.ctx)) })()
	e := c.enclosure
	stdout := e.workspace.masker.writer(run.Stdout)
	defer stdout.Close()
	program := engine.Process{Args: append([]string{c.Program}, run.Args...), Env: run.Env, Cwd: run.Cwd, Stdin: run.Stdin, Stdout: stdout}
	if run.Stderr != nil {
		stderr := e.workspace.masker.writer(run.Stderr)
		defer stderr.Close()
		program.Stderr = stderr
	}
	process, err := e.run(ctx, program)
	if err != nil {
		return 0, fmt.Errorf("%s could not run in its container: %w", c.Program, err)
	}
	switch outcome, err := process.Wait(); {
	case outcome.Stopped != nil:
		return outcome.Code, errors.Join(outcome.Stopped, err)
	case outcome.Limit != "":
		return outcome.Code, fault.Unavailable.Errorf("the client reached its limit of %s; the setting limits.%[1]s raises that", outcome.Limit)
	default:
		return outcome.Code, err
	}
}

// Setbacks tells, masked, of the hosts that it has not reached. They are no refusals of the turn's.
func (c *Cell) Setbacks() string {
	_, setbacks := c.enclosure.takeSetbacks()
	return c.enclosure.workspace.masker.text(setbacks)
}

// Close must come after each Run has returned.
func (c *Cell) Close() {
	if c.enclosure != nil {
		c.release()
		c.enclosure.close()
	}
	c.life.end(nil)
}
