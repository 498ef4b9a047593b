package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/orchestrator/branches"
)

const (
	// maxAlternateDepth is git's own limit.
	maxAlternateDepth = 5
	maxListBytes      = 16 << 20
)

// LendTo adds the repository's objects, LFS objects and shallow list, as they are
// now, to b's lent folder and quarantine. Read the refs that matter first.
func (r Repo) LendTo(ctx context.Context, b *branches.Branch) error {
	shallow := ReadShallow(r.CommonDir)
	err := LendStores(ctx, b, Stores(r.CommonDir+"/objects"), r.resolvedLFSStore(ctx))
	if err != nil {
		return fmt.Errorf("lend the objects of %q: %w", r.Top, err)
	}
	// The workspace may still have history that the project has since let go of.
	for _, commit := range ReadList(b.Quarantine().Dir + "/shallow") {
		if !slices.Contains(shallow, commit) && !hasParents(ctx, b, commit) {
			shallow = append(shallow, commit)
		}
	}
	return errors.Join(WriteList(b.Quarantine().Dir+"/shallow", shallow), WriteList(b.Lent()+"/shallow", shallow))
}

func hasParents(ctx context.Context, b *branches.Branch, commit string) bool {
	_, err := b.Quarantine().With("GIT_SHALLOW_FILE=/dev/null").Line(ctx, "rev-list", "--no-walk", commit+"^@")
	return err == nil
}

// Stores returns a folder of objects and its alternates, with their links resolved.
func Stores(objects string) []string {
	stores := []string{nofollow.Trace(objects).Target}
	for depth, next := 0, 0; depth <= maxAlternateDepth; depth++ {
		for end := len(stores); next < end; next++ {
			for _, line := range ReadList(stores[next] + "/info/alternates") {
				if unquoted, err := strconv.Unquote(line); err == nil && line[0] == '"' {
					line = unquoted
				}
				if store := nofollow.Trace(nofollow.From(stores[next], line)).Target; !slices.Contains(stores, store) {
					stores = append(stores, store)
				}
			}
		}
	}
	return stores
}

// ReadList returns the lines of a file of git's, but for comments. It follows no link.
func ReadList(path string) []string {
	text, _ := nofollow.Read(path, maxListBytes)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
}

// ReadShallow returns the commits in a git folder's shallow list. Any other line could be an option to git, or another file's text.
func ReadShallow(gitDir string) []string {
	return slices.DeleteFunc(ReadList(gitDir+"/shallow"), func(line string) bool {
		return len(line) != 40 && len(line) != 64 || strings.Trim(line, "0123456789abcdef") != ""
	})
}

// WriteList leaves no file for an empty list, since to git even an empty one means a shallow clone.
func WriteList(path string, lines []string) error {
	if len(lines) > 0 {
		return renameio.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644)
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
