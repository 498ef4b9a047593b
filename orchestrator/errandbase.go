package orchestrator

import (
	"context"
	"errors"
	"fmt"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// A base is the commit that an Errand trusts.
type base struct {
	repo project.Repo
	// commit is "" for none.
	commit string
	// content is that of its file of settings, if it has one.
	content  string
	settings *config.Settings
}

// BaseSettings returns those of a turn that nobody watches, which trusts the commit revision, or with "" none.
func (o *Orchestrator) BaseSettings(ctx context.Context, dir, revision string) (*config.Settings, error) {
	b, err := o.openBase(ctx, dir, revision)
	return b.settings, err
}

// CheckAsInBase refuses a file that HEAD has otherwise than the commit revision. Its path has no links.
func (o *Orchestrator) CheckAsInBase(ctx context.Context, dir, revision, path string) error {
	b, err := o.openBase(ctx, dir, revision)
	if err != nil || b.commit == "" || !pathkind.Within(path, b.repo.Top) {
		return err
	}
	name := pathkind.Relative(b.repo.Top, path)
	differs, err := b.repo.Differs(ctx, b.commit, "HEAD", name)
	if differs {
		return fault.Refused.Errorf("%q is not as in the base, and the code under test is not trusted; give the file that you mean on standard input", name)
	}
	return err
}

// Repository returns the one in dir, with a git that no agent can have written.
func (o *Orchestrator) Repository(ctx context.Context, dir string) (project.Repo, error) {
	b, err := o.openBase(ctx, dir, "")
	return b.repo, err
}

func (o *Orchestrator) openBase(ctx context.Context, dir, revision string) (b base, err error) {
	top, err := o.resolveProject(dir)
	if err != nil {
		return b, err
	}
	// From here on, no program in the checkout is found or run.
	o.programs.noteWritable(top)
	program, err := o.git()
	if err != nil {
		return b, err
	}
	if b.repo, err = project.Open(top, program); err != nil {
		return b, err
	}
	if revision != "" {
		if b.commit, err = b.repo.TrustedCommit(ctx, revision); err != nil {
			return b, fmt.Errorf("cannot read the base: %w", err)
		}
		if b.content, err = b.repo.File(ctx, b.commit, config.ProjectPath, config.MaxFileBytes); err != nil && !errors.Is(err, fault.NotFound) {
			return b, err
		}
	}
	person, err := o.host.Rules()
	if err == nil {
		b.settings, err = config.Unwatched(person.Settings, top, b.file(), b.content)
	}
	return b, err
}

// file names its settings, as git show would take them.
func (b base) file() string { return fmt.Sprintf("%.12s:%s", b.commit, config.ProjectPath) }

// BasePaths lists the files and links of the trusted commit. Without one there are none.
func (e *Errand) BasePaths(ctx context.Context) ([]string, error) {
	if e.base.commit == "" {
		return nil, nil
	}
	return e.base.repo.Paths(ctx, e.base.commit)
}

// ReadBase returns a file of the trusted commit, through links that stay within it. The error is fault.NotFound
// if there is no such path, fault.Invalid if it is no file, and fault.TooLarge if it has over most bytes.
func (e *Errand) ReadBase(ctx context.Context, path string, most int) (string, error) {
	if e.base.commit == "" {
		return "", fault.NotFound.Errorf("no commit is trusted, so %q is not read", path)
	}
	return e.base.repo.File(ctx, e.base.commit, path, most)
}
