package agents

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/branches/github"
)

// ReadIssue returns an issue's text, not yet framed, and where it is from. ref
// is its number at the project's remote, its address, or the path of a file.
func ReadIssue(ctx context.Context, person *client.Client, project, ref string) (source, text string, err error) {
	if _, _, isIssue := github.ParseIssue(ref); !isIssue && !strings.Contains(ref, "://") {
		text, err = readIssueFile(project, ref)
		return "the file " + ref, text, err
	}
	request := wire.ReadIssue{Ref: ref, Project: project}
	request.Token, request.APIURL = github.TokenInEnv()
	issue, err := person.ReadIssue(ctx, request)
	return issue.URL, issue.Text, err
}

func readIssueFile(project, name string) (string, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	// The project may have put a link to a file of the person's there, or a pipe that never ends.
	route, flags := nofollow.Trace(path), os.O_RDONLY
	for _, link := range route.Links {
		if pathkind.Within(link, project) {
			return "", fault.Refused.Errorf("the issue %q is reached through a link in the project; if you mean %q, name that", name, route.Target)
		}
	}
	if pathkind.Within(route.Target, project) {
		flags |= syscall.O_NONBLOCK | syscall.O_NOFOLLOW
	}
	file, err := os.OpenFile(path, flags, 0)
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, github.MaxIssueBytes+1))
	}
	switch {
	case err != nil:
		return "", fault.Invalid.Errorf("the issue cannot be read (%w); give its number, its address, or a file of text", err)
	case len(text) > github.MaxIssueBytes:
		return "", fault.TooLarge.Errorf("the issue %q is longer than %d KiB; shorten it", name, github.MaxIssueBytes>>10)
	case len(bytes.TrimSpace(text)) == 0 || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return "", fault.Invalid.Errorf("the issue %q is empty, or is not UTF-8 text; give a file that says what to do", name)
	}
	return string(text), nil
}
