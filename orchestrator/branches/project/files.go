package project

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
)

// Commit returns the id of the commit that a revision names. The error is fault.NotFound if there is none.
func (r Repo) Commit(ctx context.Context, revision string) (string, error) {
	id, err := r.Line(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if git.Exited(err, 1) || err == nil && strings.Trim(id, "0123456789abcdef") != "" {
		return "", fault.NotFound.Errorf("the repository in %q has no commit %.200q; check the spelling, and in a shallow checkout fetch it first", r.Top, revision)
	}
	return id, err
}

// Paths lists a commit's files and links.
func (r Repo) Paths(ctx context.Context, commit string) ([]string, error) {
	list, err := r.Output(ctx, "", "ls-tree", "-r", "-z", "--name-only", "--full-tree", commit)
	return strings.FieldsFunc(list, func(r rune) bool { return r == 0 }), err
}

// File returns one of a commit's, through links that stay within it. The error
// is fault.NotFound if there is no such file, and fault.TooLarge if it has over most bytes.
func (r Repo) File(ctx context.Context, commit, path string, most int) (string, error) {
	if strings.ContainsAny(path, "\r\n") {
		return "", fault.NotFound.Errorf("%q has a line end in its name", path)
	}
	about, err := r.Output(ctx, commit+":"+path+"\n", "cat-file", "--batch-check", "--follow-symlinks")
	if err != nil {
		return "", err
	}
	line, _, _ := strings.Cut(about, "\n")
	if fields := strings.Fields(line); len(fields) == 3 && fields[1] == "blob" { // id, type, size
		if size, _ := strconv.Atoi(fields[2]); size > most {
			return "", fault.TooLarge.Errorf("%q in the commit %.12s has %d bytes, and the limit is %d", path, commit, size, most)
		}
		return r.Output(ctx, "", "cat-file", "blob", fields[0])
	}
	// Git says the same of a file that a partial clone has not fetched.
	var entry strings.Builder
	if err := r.Stream(ctx, nil, &entry, "ls-tree", "--full-tree", commit, "--", path); err != nil {
		return "", err
	} else if entry.Len() > 0 {
		return "", fault.Invalid.Errorf("%q in the commit %.12s is no file, leads out of the repository, or was not fetched; mend that", path, commit)
	}
	return "", fmt.Errorf("the commit %.12s has no %q: %w", commit, path, fault.NotFound)
}
