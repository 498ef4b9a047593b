package project

import (
	"context"
	"fmt"
	"slices"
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

// TrustedCommit is Commit, but refuses a branch or a tag that passes for something else. Git
// prefers those to a remote's branch or an id, and a stranger chooses what theirs is called.
func (r Repo) TrustedCommit(ctx context.Context, revision string) (string, error) {
	id, err := r.Commit(ctx, revision)
	if err != nil || id == revision {
		return id, err
	}
	name, _, _ := strings.Cut(revision[:strings.IndexAny(revision+"~", "~^")], "@{")
	meanings := []string{"refs/tags/" + name, "refs/heads/" + name, "refs/remotes/" + name, "refs/remotes/" + name + "/HEAD"}
	list, err := r.Line(ctx, append([]string{"for-each-ref", "--format=%(refname)"}, meanings...)...)
	found := slices.DeleteFunc(strings.Fields(list), func(ref string) bool { return !slices.Contains(meanings, ref) })
	if err != nil || len(found) == 0 || strings.HasPrefix(found[0], "refs/remotes/") {
		return id, err
	}
	settings, err := r.Settings(ctx)
	first, _, hasMore := strings.Cut(name, "/")
	const leastIDDigits = 7
	if len(found) > 1 || hasMore && (first == "refs" || settings.Get("remote."+first+".url") != "") || len(name) >= leastIDDigits && strings.Trim(name, "0123456789abcdefABCDEF") == "" {
		return "", fault.Invalid.Errorf("%q would be taken for %s, which may be a stranger's; give the whole id of the commit that you trust, or rename that", name, found[0])
	}
	return id, err
}

// Differs reports whether two commits differ at a path, or in a link or a submodule above it.
func (r Repo) Differs(ctx context.Context, one, other, path string) (bool, error) {
	first, _, _ := strings.Cut(path, "/")
	list, err := r.Output(ctx, "", "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", one, other, "--", first)
	return slices.ContainsFunc(strings.Split(list, "\x00"), func(changed string) bool { return strings.HasPrefix(path+"/", changed+"/") }), err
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
