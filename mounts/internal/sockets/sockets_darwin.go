// Package sockets can find nothing out on macOS, and so gives the answers for a doubt.
package sockets

import (
	"errors"
)

// Live takes every socket file to be in use.
func Live(string) bool { return true }

// BoundPaths has no list to read.
func BoundPaths() ([]string, error) { return nil, errors.ErrUnsupported }

// OfHost takes every socket file for the host's.
func OfHost() func(path string, inode uint64) bool { return func(string, uint64) bool { return true } }
