package github

import (
	"context"
	"errors"
	"strings"

	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
)

const (
	// GitHub takes 256 characters for a title, and 65,536 for a body, which must hold two fences too.
	maxTitleRunes = 250
	maxBodyRunes  = 20_000
	// Much more is read than shown, so that no secret is cut before it is masked.
	maxLogBytes = 4 << 20
)

// Describe makes a title and a body of the messages of the commits that tip has and onto, if any, lacks.
// The body is a block of code, so that the agent's words mention nobody, close no issue and load no image.
func Describe(ctx context.Context, repo git.Repo, tip, onto string, secrets *mask.Set) (title, body string, err error) {
	var log logStart
	err = repo.Stream(ctx, strings.NewReader(except([]string{onto})), &log, "rev-list", "--reverse", "--topo-order", "--no-commit-header", "--format=%B", tip, "--stdin")
	if err != nil && !log.full {
		return "", "", err
	}
	text := visible.Text(strings.TrimSpace(strings.ReplaceAll(secrets.Text(log.text.String()), "\r\n", "\n")))
	title, _, _ = strings.Cut(text, "\n")
	if title == text {
		return visible.Clip(title, maxTitleRunes), "", nil
	}
	// GitHub's parser counts a fence up to 255, so that any run as long would close it.
	long := strings.Repeat("`", 200)
	text = visible.Clip(strings.ReplaceAll(text, long, long+" "), maxBodyRunes)
	fence := strings.Repeat("`", max(3, longestRun(text, '`')+1))
	return visible.Clip(title, maxTitleRunes), fence + "text\n" + text + "\n" + fence + "\n", nil
}

func longestRun(text string, of rune) (longest int) {
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != of }) {
		longest = max(longest, len(run))
	}
	return longest
}

// logStart fails once it has enough, which stops git.
type logStart struct {
	text strings.Builder
	full bool
}

func (l *logStart) Write(p []byte) (int, error) {
	if l.full = l.text.Len() > maxLogBytes; l.full {
		return 0, errors.New("enough was read")
	}
	return l.text.Write(p)
}
