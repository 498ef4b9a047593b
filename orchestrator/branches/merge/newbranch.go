package merge

import (
	"context"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// CheckNew refuses a name for which the project has a branch, or one that git could not keep beside it.
func CheckNew(ctx context.Context, p project.Repo, name string) error {
	ref := branches.State{Name: name}.Ref()
	first, _, _ := strings.Cut(name, "/")
	// The brackets keep the second pattern from matching all that lies below it.
	list, err := p.Line(ctx, "for-each-ref", "--format=%(refname)", branches.State{Name: first}.Ref(), "refs/heads/kolon[i]")
	for other := range strings.FieldsSeq(list) {
		if pathkind.Within(other, ref) || pathkind.Within(ref, other) {
			return fault.Conflict.Errorf("the repository has the branch %s already, and koloni overwrites none; choose another name than %s, or delete that branch", short(other), name)
		}
	}
	return err
}

// KeepStart makes b's branch in the project, at the commit that b started from.
func KeepStart(ctx context.Context, b *branches.Branch, p project.Repo) error {
	held, err := holdRef(ctx, p, b.Ref(), "", b.Start, "koloni: no change in "+b.Name)
	if err != nil {
		return err
	}
	return held.move()
}
