package batch

import (
	"context"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

const landingsInAPack = 25

// A packer packs the objects that a batch has landed. Each new workspace links every
// loose one, so that otherwise a turn would cost more for each that came before it.
type packer struct {
	mu   sync.Mutex
	tips []string
}

// add notes a commit that has landed on start. Now and then it packs those so far.
func (p *packer) add(ctx context.Context, repo project.Repo, start, tip string) error {
	p.mu.Lock()
	p.tips = append(p.tips, tip)
	tips := p.tips
	if len(tips) == landingsInAPack {
		p.tips = nil
	}
	p.mu.Unlock()
	if len(tips) < landingsInAPack {
		return nil
	}
	revisions := strings.Join(tips, "\n") + "\n^" + start + "\n"
	if _, err := repo.Output(ctx, revisions, "pack-objects", "--revs", "--incremental", "--local", "--non-empty", "-q", repo.CommonDir+"/objects/pack/pack"); err != nil {
		return err
	}
	_, err := repo.Line(ctx, "prune-packed", "-q")
	return err
}
