package sandbox

import (
	"fmt"
	"sync"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
)

const (
	// fastestWriting, in bytes a second, sets how soon a disk is looked at again.
	fastestWriting = 4 << 30
	shortestPause  = 5 * time.Millisecond
	longestPause   = time.Second

	// On a disk that is past its reserve already, a command may still use this
	// much, so that one can clean up.
	leewayBytes = 64 << 20
	// reserveFiles is the reserve where a disk has a fixed number of files.
	reserveFiles = 10_000
	// bytesPerFile turns a budget of bytes into one of files.
	bytesPerFile = 8 << 10
)

// A diskWatch stops a command before a disk that it writes to is full. An
// ordinary user has no quotas, so it looks, the more often the fuller the disk.
type diskWatch struct {
	disks []disk
	stop  func(*Stop)

	mu    sync.Mutex
	timer *time.Timer // nil once ended
}

// A disk has the least free space, and number of files, that it may come down to.
type disk struct {
	path                   string
	floorBytes, floorFiles int64
}

func free(path string) (bytes, files int64, err error) {
	var stat unix.Statfs_t
	err = unix.Statfs(path, &stat)
	return int64(stat.Bavail) * int64(stat.Bsize), int64(stat.Ffree), err //nolint:unconvert // it is narrower on macOS
}

func floor(free, reserve, leeway int64) int64 { return min(reserve, free-min(leeway, free/2)) }

// watchDisks also stops the command once a disk has lost budgetBytes, unless that is 0.
func watchDisks(paths []string, reserveBytes, budgetBytes int64, stop func(*Stop)) *diskWatch {
	d := &diskWatch{stop: stop}
	pause := longestPause
	for _, path := range paths {
		if bytes, files, err := free(path); err == nil {
			next := disk{path, floor(bytes, reserveBytes, leewayBytes), floor(files, reserveFiles, reserveFiles)}
			if budgetBytes > 0 {
				// It stops well before the commands that have no budget would.
				next.floorBytes = bytes - min(budgetBytes, (bytes-next.floorBytes)/2)
				next.floorFiles = files - min(budgetBytes/bytesPerFile, (files-next.floorFiles)/2)
			}
			d.disks, pause = append(d.disks, next), min(pause, next.pause(bytes))
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timer = time.AfterFunc(pause, d.look)
	return d
}

func (k disk) pause(freeBytes int64) time.Duration {
	return max(time.Duration(min(float64(freeBytes-k.floorBytes)/fastestWriting, 1)*float64(time.Second)), shortestPause)
}

func (d *diskWatch) look() {
	full, pause := d.measure()
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.timer == nil:
	case full != nil:
		d.stop(full)
	default:
		d.timer.Reset(pause)
	}
}

func (d *diskWatch) measure() (full *Stop, pause time.Duration) {
	pause = longestPause
	for _, k := range d.disks {
		bytes, files, err := free(k.path)
		if err != nil {
			continue
		}
		if bytes < k.floorBytes || files < k.floorFiles {
			return &Stop{Limit: wire.LimitDisk, Reason: fmt.Sprintf(
				"the disk of %q is nearly full, with %s and %d files left; free some space, or lower the setting limits.disk_reserve",
				k.path, units.BytesSize(float64(bytes)), files)}, 0
		}
		pause = min(pause, k.pause(bytes))
	}
	return nil, pause
}

func (d *diskWatch) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timer.Stop()
	d.timer = nil
}
