package mounts

import (
	"errors"

	"github.com/moby/sys/mountinfo"
)

// macOS tells of no change, so trees are walked, and mounts listed, each time.

func openInotify() (int, error)              { return -1, errors.ErrUnsupported }
func addWatch(int, int, uint32) (int, error) { return -1, errors.ErrUnsupported }
func removeWatch(int, int32)                 {}
func changesUnseen(string) bool              { return true }

func openMountList() (int, error)                    { return -1, nil }
func (*mountTable) hasChanged() bool                 { return true }
func (*mountTable) read() ([]*mountinfo.Info, error) { return mountinfo.GetMounts(nil) }
