package branches

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/koloni-dev/koloni/internal/visible"
)

// mostSubjects is how many commits a patch names.
const mostSubjects = 100

// WritePatch writes the change from Start to a commit of the quarantine as one mail, for git am or
// git apply, or nothing if there is none. Of the agent's messages it has only the subjects, each
// behind a star: git would apply a diff that stood in a message, and the gate has judged no such diff.
func (b *Branch) WritePatch(ctx context.Context, to io.Writer, commit string) error {
	repo := b.Quarantine()
	if commit == b.Start {
		return nil
	} else if _, err := repo.Line(ctx, "diff-tree", "-r", "--quiet", "--ignore-submodules=none", b.Start, commit); err == nil {
		return nil
	}
	subjects, err := repo.Line(ctx, "rev-list", "--reverse", fmt.Sprint("--max-count=", mostSubjects), "--format=* %<(200,trunc)%s", commit, "^"+b.Start)
	if err != nil {
		return err
	}
	var head strings.Builder
	fmt.Fprintf(&head, "From %s Mon Sep 17 00:00:00 2001\nFrom: koloni <koloni@localhost>\nSubject: [PATCH] The work of koloni/%s\nContent-Type: text/plain; charset=UTF-8\n\n", commit, b.Name)
	for line := range strings.Lines(subjects) {
		if strings.HasPrefix(line, "* ") {
			head.WriteString(visible.Line(strings.TrimSpace(line)) + "\n")
		}
	}
	if _, err := io.WriteString(to, head.String()+"---\n"); err != nil {
		return err
	}
	return repo.Stream(ctx, nil, to, "diff-tree", "-r", "--patch", "--binary", "--full-index", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none", b.Start, commit)
}

// WriteBundle writes a bundle with the Branch's ref at a commit of the quarantine, for a repository that has Start.
func (b *Branch) WriteBundle(ctx context.Context, to io.Writer, commit string) error {
	return b.Quarantine().WriteBundle(ctx, to, map[string]string{b.Ref(): commit}, b.Start)
}
