package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// A Dispatch is an Errand for another machine, with all that this one adds to it. It holds secrets.
type Dispatch struct {
	// Task has the id of its base, its deadline, and each secret with its value.
	wire.Task
	Snapshot project.Snapshot
	// The rest are settings. That machine reads the base's own for itself.
	Limits                config.Limits
	Paths                 config.Paths
	Rules                 []config.Rule
	AllChecks             []string
	SettingsEnv, SetupEnv []string
	ServerEnv             map[string][]string
}

// HostPrograms finds programs that no agent can have written, in any project that o has seen.
func (o *Orchestrator) HostPrograms() (hooks.Runner, error) { return o.programs.runner() }

// Repo is the person's repository.
func (e *Errand) Repo() project.Repo { return e.base.repo }

// Dispatch readies a planned Errand for another machine, and returns what hides its secrets. Afterwards
// call Adopt in place of Begin and End. The work must not hold those secrets, whatever that machine says.
func (e *Errand) Dispatch() (d Dispatch, _ *mask.Set, err error) {
	s := e.rules.Settings
	if err := e.checkPortable(); err != nil {
		return d, nil, err
	}
	d = Dispatch{
		Task: e.request.Task, Limits: s.Limits, Paths: s.Paths, Rules: s.Rules, AllChecks: s.Merge.Checks,
		SettingsEnv: withValues(s.Env), SetupEnv: withValues(s.Workspace.Env), ServerEnv: map[string][]string{},
	}
	for name, server := range s.Servers {
		d.ServerEnv[name] = withValues(server.Env)
	}
	d.Base, d.DeadlineS = e.base.commit, cmp.Or(d.DeadlineS, s.Limits.Turn.Seconds())
	if d.Snapshot, err = e.base.repo.Snapshot(e.ctx, e.start, e.base.commit); err != nil {
		return d, nil, err
	}
	if d.Secrets, err = e.resolve(new(turn).withStanding(d.Secrets, s.Secrets)); err != nil {
		return d, nil, err
	}
	if d.Model.Secrets, err = e.resolve(d.Model.Secrets); err != nil {
		return d, nil, err
	}
	values := mask.Values{Formats: true}
	for _, secret := range e.hidden() {
		values.Held = append(values.Held, secret.Value)
	}
	return d, mask.New(values), nil
}

// checkPortable refuses what means something only on this machine.
func (e *Errand) checkPortable() error {
	s, task := e.rules.Settings, e.request.Task
	refuse := func(what string) error {
		return fault.Invalid.Errorf("%s is of this machine, and cannot go to a cluster; take it out, or run the task here", what)
	}
	for _, path := range slices.Concat(task.Read, task.Write, s.Read, s.Write) {
		if !pathkind.Within(absolute(e.base.repo.Top, path), e.base.repo.Top) {
			return refuse(fmt.Sprintf("the path %q", path))
		}
	}
	services := slices.Concat(task.Service, s.Service, s.Workspace.Grants.Service)
	for name, server := range s.Servers {
		if services = append(services, server.Grants.Service...); len(server.Secrets) > 0 {
			return refuse(fmt.Sprintf("the secret of the MCP server %q", name))
		}
	}
	for _, text := range task.Model.Service {
		if service, err := hosts.ParseService(text); err == nil && service.Host == hosts.Localhost {
			return refuse("the model at " + service.Address.String())
		}
	}
	switch {
	case len(s.Workspace.Include) > 0:
		return refuse(fmt.Sprintf("the ignored path %q of workspace.include", s.Workspace.Include[0]))
	case e.request.Uncommitted:
		return refuse("uncommitted work")
	case len(services) > 0:
		return refuse(fmt.Sprintf("the service %q", services[0]))
	case len(s.Hooks.Pre)+len(s.Hooks.Post) > 0:
		return refuse("a hook in the settings")
	case len(task.Publish) > 0:
		return refuse("a published port")
	case len(task.Cache) > 0:
		return refuse("the cache " + task.Cache[0])
	case !slices.Contains([]string{"", wire.EngineAuto, wire.EngineNative}, task.Engine):
		return refuse("the engine " + task.Engine)
	}
	return nil
}

// withValues gives the entries of a setting env this process's values.
func withValues(entries []string) (list []string) {
	variables := map[string]string{}
	config.AddVariables(variables, entries, os.LookupEnv)
	for name, value := range variables {
		list = append(list, name+"="+value)
	}
	return list
}

// resolve finds the values of secrets, which from then on are hidden.
func (e *Errand) resolve(asked []wire.Secret) (found []wire.Secret, err error) {
	found, nobody := slices.Clone(asked), new(turn)
	for i, secret := range found {
		if secret.Value == "" {
			if found[i].Value, err = e.o.findValue(e.ctx, nobody, secret, found, e.rules.Secrets); err != nil {
				return nil, err
			}
		}
	}
	loans, err := e.o.loansOf(e.ctx, nobody, found, nil)
	e.request.Hidden = slices.Concat(e.request.Hidden, loans.All())
	return found, err
}

// Request returns the Errand for the other machine, which has d's Snapshot in the folder top.
func (d Dispatch) Request(top string) NewErrand {
	moved := func(paths []string) (list []string) {
		for _, path := range paths {
			if pathkind.Within(path, d.Snapshot.Top) {
				path = top + strings.TrimPrefix(path, d.Snapshot.Top)
			}
			list = append(list, path)
		}
		return list
	}
	d.Read, d.Write = moved(d.Read), moved(d.Write)
	return NewErrand{Task: d.Task, Project: top, Adjust: func(s *config.Settings) {
		s.Limits, s.Rules, s.Merge.Checks, s.Env, s.Workspace.Env, s.Secrets = d.Limits, d.Rules, d.AllChecks, d.SettingsEnv, d.SetupEnv, nil
		s.Paths = config.Paths{Secret: moved(d.Paths.Secret), Steering: moved(d.Paths.Steering), Exempt: moved(d.Paths.Exempt), Blocked: moved(d.Paths.Blocked)}
		for name, server := range s.Servers {
			server.Env = d.ServerEnv[name]
			s.Servers[name] = server
		}
	}}
}

// WriteWork writes judged work as a bundle for Adopt, whether it passed or not, or returns ErrMayHoldSecret.
func (e *Errand) WriteWork(ctx context.Context, to io.Writer) error {
	if !e.clean {
		return ErrMayHoldSecret
	}
	return e.w.hold.branch.WriteBundle(ctx, to, e.result())
}

// Hearsay is what only the machine that ran a turn can know.
type Hearsay struct {
	Checks []wire.CheckRun
	// Findings are those that are not about the commits.
	Findings []wire.Finding
}

// OpenEmpty makes the workspace that Adopt needs, unless there is one. Nothing will run in it.
func (e *Errand) OpenEmpty() error {
	if e.w != nil {
		return nil
	}
	return e.open(platform{wire.EngineNative, wire.HostImage})
}

// Adopt takes another machine's bundle into the quarantine, with the distrust that an agent's git gets.
func (e *Errand) Adopt(bundle io.Reader, heard Hearsay) error {
	b := e.w.hold.branch
	tip, pack, err := git.OpenBundle(bundle, b.Ref())
	if err != nil {
		return err
	}
	printed := io.Reader(strings.NewReader("head " + tip + "\n"))
	if tip != b.Tip {
		printed = io.MultiReader(printed, strings.NewReader("pack\n"), pack)
	}
	in, err := haul.Out(e.ctx, b, func(_ context.Context, _ string, _ []string, _ io.Reader, stdout io.Writer) error {
		_, err := io.Copy(stdout, printed)
		return err
	}, "")
	if err != nil {
		why, _, _ := strings.Cut(err.Error(), "; ") // its next step is for a workspace that lasts
		return fault.Conflict.Errorf("the bundle that came back cannot be used (%s); run the task again", why)
	}
	e.heard = &heard
	return in.Accept(e.ctx)
}

// Unpack makes the repository of a Dispatch in the new folder top.
func (o *Orchestrator) Unpack(ctx context.Context, d Dispatch, top string, bundle io.Reader) error {
	program, err := o.git()
	if err != nil {
		return err
	}
	return d.Snapshot.Unpack(ctx, program, top, bundle)
}
