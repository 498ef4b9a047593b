// Package durable makes what was written outlast a loss of power.
package durable

import (
	"cmp"
	"os"
)

// Sync waits until a file's content, or a folder's names, are on the disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(file.Sync(), file.Close())
}
