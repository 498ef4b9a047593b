package merge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/durable"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
)

// attempts is how often a merge starts, if the person keeps changing what it is about to.
const attempts = 3

// Obstacles returns what in the person's repository, index or files would stop Land now.
func (plan *Plan) Obstacles(ctx context.Context, guard *mounts.Guard) ([]wire.Finding, error) {
	if plan.Result == plan.Onto {
		return nil, nil
	}
	return plan.withCheckout(ctx, guard, func(*checkout, bool) error { return nil })
}

// Land moves the target to Result. With findings, it has changed nothing.
func (plan *Plan) Land(ctx context.Context, guard *mounts.Guard) ([]wire.Finding, error) {
	if len(plan.Findings) > 0 {
		return plan.Findings, nil
	} else if err := Recover(ctx, plan.branch, plan.project); err != nil {
		return nil, err
	} else if plan.Result == plan.Onto {
		return nil, plan.newJournal(plan.Target, plan.Onto).record(plan.branch)
	}
	return plan.withCheckout(ctx, guard, func(c *checkout, here bool) error {
		j := plan.newJournal(plan.Target, plan.Onto)
		if !here {
			plan.transfer(c.scratch, nil)
			return plan.journaled(c.store, j, func() error { return j.moveRef(ctx, plan.project) })
		}
		plan.transfer(c.scratch, c.writeIndex())
		j.Stage = plan.stageFor(j)
		return plan.journaled(c.store, j, func() error { return c.switchOver(j) })
	})
}

// withCheckout calls use if nothing is in the way. here says that the target is checked out.
func (plan *Plan) withCheckout(ctx context.Context, guard *mounts.Guard, use func(c *checkout, here bool) error) ([]wire.Finding, error) {
	top, err := openPlace(plan.project.Top)
	if err != nil {
		return nil, err
	}
	defer top.close()
	s := openStore(ctx, plan.branch.Quarantine())
	defer s.close()
	attempt := func() ([]wire.Finding, error) {
		findings, here, err := plan.checkTarget(ctx)
		if err != nil || len(findings) > 0 {
			return findings, err
		}
		c := &checkout{scratch: plan.openScratch(s), plan: plan, guard: guard, top: top, folders: map[string]fs.FileInfo{}}
		defer c.close()
		c.list()
		if c.checkSecrets(); here && len(c.findings) == 0 {
			c.survey()
		}
		if c.err != nil {
			return nil, c.err
		} else if len(c.findings) > 0 {
			return c.findings, nil
		}
		return nil, use(c, here)
	}
	for tries := 1; ; tries++ {
		findings, err := attempt()
		if !errors.Is(err, errChanged) {
			return findings, err
		} else if tries == attempts {
			return []wire.Finding{blocked(RuleBusy, "", err.Error(), "Let the program that is writing there end, and merge again")}, nil
		}
	}
}

// Keep leaves Result in the project as the branch koloni/NAME, and changes nothing else.
func (plan *Plan) Keep(ctx context.Context) error {
	b, p := plan.branch, plan.project
	if len(plan.Findings) > 0 {
		return fault.Conflict.Errorf("%s", plan.Findings[0].Reason)
	} else if plan.Result == "" {
		return fault.Conflict.Errorf("the workspace %s has no commit to keep; have the agent do some work first", b.Name)
	} else if err := Recover(ctx, b, p); err != nil {
		return err
	}
	now, nowErr := resolve(ctx, p, b.Ref())
	used, err := usedElsewhere(ctx, p, b.Ref(), false)
	switch {
	case cmp.Or(nowErr, err) != nil:
		return cmp.Or(nowErr, err)
	case used:
		return fault.Conflict.Errorf("the branch %s is checked out; switch to another, and keep it again", short(b.Ref()))
	case now != "" && now != b.Kept:
		return fault.Conflict.Errorf("the project has a branch %s that is not as this workspace left it; rename or delete it, and keep it again", short(b.Ref()))
	}
	s := openStore(ctx, b.Quarantine())
	defer s.close()
	c := plan.openScratch(s)
	defer c.close()
	plan.transfer(c, nil)
	j := plan.newJournal(b.Ref(), now)
	j.Keep = true
	return plan.journaled(c.store, j, func() error { return j.moveRef(ctx, p) })
}

// journaled runs work, and then settles the project just as after a crash.
func (plan *Plan) journaled(s *store, j *journal, work func() error) error {
	if s.err != nil {
		return s.err
	} else if err := j.save(plan.branch); err != nil {
		return err
	}
	err := work()
	done, settleErr := j.settle(context.WithoutCancel(s.ctx), plan.branch, plan.project)
	switch {
	case settleErr != nil:
		return fmt.Errorf("the merge stopped halfway (%s); mend that, and the next koloni merge finishes it or rolls it back", errors.Join(err, settleErr).Error())
	case done:
		return nil
	}
	return cmp.Or(err, errChanged)
}

// stageFor names a folder from which files can be renamed into the work tree: in the git folder, if that can be.
func (plan *Plan) stageFor(j *journal) string {
	p := plan.project
	// The kernel compares the two mounts before it looks for the file.
	if err := unix.Rename(j.folder(p)+".none", filepath.Join(p.Top, j.Name)); errors.Is(err, unix.EXDEV) {
		return filepath.Join(p.Top, "."+j.Name)
	}
	return j.folder(p)
}

// switchOver puts the new files, the index and the ref in place, in that order.
// All that takes time is done before the first of them.
func (c *checkout) switchOver(j *journal) error {
	p := c.plan.project
	if err := cmp.Or(os.Mkdir(j.folder(p), 0o700), os.MkdirAll(j.Stage, 0o700)); err != nil {
		return err
	}
	stage, err := openPlace(j.Stage)
	if err != nil {
		return err
	}
	defer stage.close()
	c.stageFiles(j, stage)
	nextIndex := c.stageIndex(j)
	if j.Ready = true; c.err != nil || !c.ok(j.save(c.plan.branch)) {
		j.Ready = false
		return c.err
	}

	if err := j.lockIndex(c.ctx, p); err != nil {
		return err
	}
	// From here on a cancelled merge ends sooner by going on.
	ctx := context.WithoutCancel(c.ctx)
	ref, err := holdRef(ctx, p, j.Ref, j.From, j.To, j.Reason)
	if err != nil {
		if now, _ := resolve(ctx, p, j.Ref); now != j.From {
			return errChanged
		}
		return err
	}
	defer ref.release()
	if head, _, err := p.Head(ctx); err != nil || head != j.Ref || operation(ctx, p) != "" || !isStill(p.Dir+"/index", c.indexWas) {
		return cmp.Or(err, fmt.Errorf("git's index or HEAD: %w", errChanged))
	}
	for _, s := range j.Steps {
		if err := c.take(s, stage); nofollow.Gone(err) || errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s: %w", s.Path, errChanged)
		} else if err != nil {
			return err
		}
	}
	// Once a file is out of the way, no later save can reach it by its name.
	for _, s := range j.Steps {
		if old := stage.file(s.old()); exists(old) && (isBeingWritten(old) || !isStill(old, s.Before)) {
			return fmt.Errorf("%s: %w", s.Path, errChanged)
		}
	}
	if err := os.Rename(nextIndex, p.Dir+"/index"); err != nil {
		return err
	}
	return ref.move()
}

// stageIndex puts the next index beside the person's, and returns its path.
func (c *checkout) stageIndex(j *journal) string {
	p := c.plan.project
	next := j.nextIndex(p)
	_, err := copyFile(filepath.Join(c.repo.Dir, personIndex), next)
	// By the index's time git knows the files that may have changed with no sign of it.
	if info, statErr := os.Stat(p.Dir + "/index"); c.ok(err) && statErr == nil {
		c.ok(cmp.Or(os.Chmod(next, info.Mode().Perm()), os.Chtimes(next, info.ModTime(), info.ModTime())))
	}
	c.ok(durable.Sync(next))
	return next
}

// stageFiles fills the stage, and the journal's steps.
func (c *checkout) stageFiles(j *journal, stage place) {
	filters := c.render()
	for i, u := range c.updates {
		if u.old != u.new {
			j.Was = append(j.Was, earlier{name(u.path), u.old})
		}
		if u.newStaged.Mode == modeSubmodule && !u.absent {
			j.Submodules = append(j.Submodules, name(u.path))
		}
		if u.newWork == u.work || c.err != nil {
			continue
		}
		s := step{Number: i, Path: name(u.path), Before: u.before, Staged: u.staged.entry, displaces: u.folder}
		if u.newWork.exists() {
			c.stageFile(&s, u, stage.file(s.new()), filters[u.path] == "lfs")
		}
		j.Steps = append(j.Steps, s)
	}
	// Deletions make room. The Guard may have to wait for commands to end, so its files are next.
	order := func(s step) int {
		if s.After == "" {
			return 0
		} else if s.guarded {
			return 1
		}
		return 2
	}
	slices.SortStableFunc(j.Steps, func(a, b step) int { return order(a) - order(b) })

	clear(c.folders)
	made := map[string]bool{}
	for i, s := range j.Steps {
		for _, dir := range parents(string(s.Path)) {
			if s.After == "" || made[dir] {
				continue
			} else if info := c.above(dir); info == nil || !info.IsDir() {
				j.Steps[i].Folders, made[dir] = append(j.Steps[i].Folders, name(dir)), true
			}
		}
	}
}

func (c *checkout) stageFile(s *step, u *update, file string, lfs bool) {
	source := filepath.Join(c.work, u.path)
	rendered, err := os.Lstat(source)
	if !c.ok(err) {
		return
	}
	if lfs && u.newWork.isFile() {
		pointer, _ := c.text(u.newWork)
		source = cmp.Or(c.plan.lfsObject(pointer), source)
	}
	var content []byte
	copied, err := readFile(source, func(all io.Reader, _ fs.FileMode) (err error) {
		content, err = io.ReadAll(io.LimitReader(all, maxText))
		return cmp.Or(err, writeFile(file, io.MultiReader(bytes.NewReader(content), all), rendered.Mode()))
	})
	if c.ok(err) && rendered.Mode().IsRegular() && u.found != nil && u.found.Mode().IsRegular() {
		mode := u.found.Mode().Perm()
		if u.newWork.Mode != u.work.Mode {
			if mode &^= 0o111; u.newWork.Mode == modeProgram {
				mode |= mode & 0o444 >> 2
			}
		}
		c.ok(os.Chmod(file, mode))
		if u.newWork != u.new { // it is about to be the only copy of the person's edits
			c.ok(durable.Sync(file))
		}
	}
	if info, err := os.Lstat(file); c.ok(err) { // the file system may have modes of its own
		s.After = copied.withMode(info.Mode())
	}
	is, err := c.guard.PlaceWritten(mounts.Access{}, filepath.Join(c.plan.project.Top, u.path), content)
	// A path that cannot be judged yet is left to Install.
	if s.guarded = err != nil || is.Kind != mounts.Ordinary; s.guarded {
		s.content, s.regular = content, rendered.Mode().IsRegular() && u.found != nil && u.found.Mode().IsRegular()
	}
}

// take does one step. The old file is moved aside and not replaced, so whatever was saved to it is kept.
func (c *checkout) take(s step, stage place) error {
	path := string(s.Path)
	put := func(keepFile bool) (made mounts.Installed, err error) {
		if s.displaces {
			err = c.top.walk(path, func(path string, isFolder bool) { _ = isFolder && c.top.removeFolder(path) })
		}
		for _, dir := range s.Folders {
			err = cmp.Or(err, c.top.makeFolders([]string{string(dir)}))
			made.Folders = append(made.Folders, filepath.Join(c.plan.project.Top, string(dir)))
		}
		if err != nil {
			return made, err
		}
		err = c.top.at(path, func(file string) (err error) {
			if keepFile && s.regular {
				made.Info, err = nofollow.Stat(filepath.Join(c.plan.project.Top, path))
				return cmp.Or(err, s.overwrite(file, stage))
			}
			if s.Before != "" {
				err = moveToFree(file, stage.file(s.old()))
			}
			if err == nil && s.guarded {
				made.Info, err = nofollow.StatAt(int(stage), s.new())
			}
			if err == nil && s.After != "" {
				err = moveToFree(stage.file(s.new()), file)
			}
			return err
		})
		return made, err
	}
	if !s.guarded {
		_, err := put(false)
		return err
	}
	return c.guard.Install(c.ctx, mounts.Installation{Path: filepath.Join(c.plan.project.Top, path), Content: s.content, Put: put, Check: func(now mounts.Place) error {
		if now.Kind >= mounts.Secret && now.Exists && s.Before == "" {
			return fmt.Errorf("%s: %w", path, errChanged)
		}
		return nil
	}})
}

// overwrite keeps the inode, on which running commands have a read-only mount.
func (s step) overwrite(file string, stage place) error {
	draft := stage.file(s.backup() + ".draft")
	if was, err := copyFile(file, draft); err != nil || was != s.Before {
		return cmp.Or(err, errChanged)
	} else if err := durable.Sync(draft); err != nil {
		return err
	} else if err := os.Rename(draft, stage.file(s.backup())); err != nil {
		return err
	}
	return overwrite(file, stage.file(s.new()))
}
