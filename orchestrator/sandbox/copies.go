package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/secrets/sweep"
)

// exposuresFolder holds a claim for each Exposure.
const exposuresFolder = "exposures"

// An Exposure is a time in which a workspace's commands hold real secrets, and may copy them.
type Exposure struct {
	workspace *Workspace
	claim     *claim
	since     time.Time
	stopWiper func()
}

// Expose begins an Exposure. If koloni dies before its end, a wiper clears up, and so does the next koloni with ClearAfterCrash.
func (w *Workspace) Expose() (*Exposure, error) {
	since := time.Now()
	claim, err := newClaim(filepath.Join(w.dir, exposuresFolder))
	if err != nil {
		return nil, fmt.Errorf("note that the workspace holds a secret: %w", err)
	}
	return &Exposure{w, claim, since, startWiper(w.dir)}, nil
}

// InReach finds the copies in the project, in the /tmp of one of its workspaces, and in what view lets a command write.
func (e *Exposure) InReach(ctx context.Context, of *Workspace, view *View, secrets []sweep.Secret) ([]wire.SecretCopy, error) {
	return sweep.Find(ctx, append(projectAnd(of.Files(), of.Written(view)), sweep.Folder{Path: of.Tmp(), Shown: "/tmp"}), e.since, secrets, nil)
}

// projectAnd lists the project, and those of paths that lie outside it.
func projectAnd(project string, paths []string) []sweep.Folder {
	folders := []sweep.Folder{{Path: project}}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		if rel, _ := filepath.Rel(project, path); !filepath.IsLocal(rel) {
			folders = append(folders, sweep.Folder{Path: path, Shown: path})
		}
	}
	return folders
}

// End removes the copies in the workspace's own folders. It finds those too that
// are in the person's: the project, its held files, and what view lets commands write.
// On a branch it searches neither the project nor the clone.
func (e *Exposure) End(ctx context.Context, view *View, secrets []sweep.Secret) ([]wire.SecretCopy, error) {
	w := e.workspace
	removed, err := sweep.Find(ctx, ownFolders(w.dir, view.Rules.Home), e.since, secrets, nil)
	if w.cachesStale.Store(true); err == nil {
		err = e.claim.remove()
	} else {
		e.claim.release() // which leaves the rest to ClearAfterCrash
	}
	e.stopWiper()
	held := mounts.HeldFolder(w.host.dirs.Project(w.project))
	persons := append(projectAnd(w.project, w.Written(view)), sweep.Folder{Path: held, Shown: held})
	if w.branch.Load() != nil && len(w.Written(view)) == 0 {
		persons = nil
	} else if w.branch.Load() != nil {
		persons = persons[1:]
	}
	kept, keptErr := sweep.Find(ctx, persons, e.since, secrets, nil)
	return append(kept, removed...), errors.Join(err, keptErr)
}

func ownFolders(dir, home string) []sweep.Folder {
	return []sweep.Folder{
		{Path: filepath.Join(dir, homeFolder), Shown: home, Remove: true},
		{Path: filepath.Join(dir, tmpFolder), Shown: "/tmp", Remove: true},
		{Path: filepath.Join(dir, engineFolder), Shown: "(caches)", Remove: true},
	}
}

// ClearAfterCrash deletes what commands wrote to the workspace's own folders in
// an Exposure that never ended. Nobody knows any more which files hold a secret.
func (w *Workspace) ClearAfterCrash() error { return wipeAbandoned(w.dir, (*claim).remove) }

// wipeAbandoned calls done for each claim whose files it has deleted.
func wipeAbandoned(dir string, done func(*claim) error) error {
	// A claim that another is clearing would pass for a live one, and new files would then be wiped too.
	unlock, err := filelock.Lock(context.Background(), filepath.Join(dir, exposuresFolder))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	var failures []error
	for _, left := range abandonedClaims(filepath.Join(dir, exposuresFolder)) {
		info, err := os.Stat(left.dir)
		for _, folder := range ownFolders(dir, "") {
			if err == nil {
				err = sweep.Wipe(folder.Path, info.ModTime())
			}
		}
		if err == nil {
			err = done(left)
		} else {
			left.release()
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			failures = append(failures, fmt.Errorf("clear away the secrets that an earlier turn may have left in %s: %w", dir, err))
		}
	}
	return errors.Join(failures...)
}
