package triggers

import (
	"context"
	"fmt"
	"time"

	"github.com/fsnotify/fsnotify"
)

// Changes set a trigger off once there has been none for settleTime, or longestWait after the first.
const (
	settleTime  = time.Second
	longestWait = 30 * time.Second
)

// followFiles takes events only as a sign that it should look. What changed is the difference between
// two scans, so lost events, a save by rename and folders that come and go need no rules of their own.
func (m *Manager) followFiles(ctx context.Context, t *trigger, a *armed) {
	var before *tree
	for ctx.Err() == nil {
		// A new one for each scan has no watch that went with a renamed folder.
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			m.setProblem(ctx, t, a, cannotWatch(a.Project, err))
			sleep(ctx, tick)
			continue
		}
		var now *tree
		project, err := m.host.Project(a.Project)
		if err == nil {
			now, err = scan(ctx, project, a.Paths, m.host.Dirs().All(), watcher.Add)
		}
		if m.setProblem(ctx, t, a, err); err != nil {
			watcher.Close()
			sleep(ctx, tick)
			continue
		}
		if changed := now.since(before); len(changed) > 0 {
			m.fire(ctx, t, &run{cause: "a change of files", changed: changed})
		}
		before = now
		settle(ctx, watcher.Events, watcher.Errors, now.concerns)
		watcher.Close()
	}
}

// settle waits for an event of concern, and then until they stop.
func settle(ctx context.Context, events <-chan fsnotify.Event, lost <-chan error, concerns func(path string) bool) {
	var quiet, overdue <-chan time.Time
	for {
		select {
		case event := <-events:
			if event.Op == fsnotify.Chmod || !concerns(event.Name) {
				continue
			}
		case <-lost: // Whatever was lost, the next scan finds it.
		case <-quiet:
			return
		case <-overdue:
			return
		case <-ctx.Done():
			return
		}
		if quiet = time.After(settleTime); overdue == nil {
			overdue = time.After(longestWait)
		}
	}
}

func cannotWatch(dir string, err error) error {
	return fmt.Errorf("cannot watch %s: %w; name fewer folders in paths, or raise the limits on watches (on Linux, sysctl fs.inotify)", dir, err)
}
