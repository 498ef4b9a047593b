package orchestrator

import (
	"context"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/branches/github"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul/haultest"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// A pullOpener is GitHub's API with no pull request yet. It is called as one opens.
type pullOpener func()

func (opened pullOpener) RoundTrip(r *http.Request) (*http.Response, error) {
	text := "[]"
	if r.Method == http.MethodPost {
		text = `{"number": 1, "html_url": "u"}`
		opened()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(text))}, nil
}

func TestAnOpenPullRequestGetsItsBranchThoughTheCallerHasLeft(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b, root := haultest.New(t), t.TempDir()
	b.Project, b.Target = root+"/project", "refs/heads/main"
	haultest.Run(t, b, "root='"+root+`'; git clone -q --no-local . "$root/project"; echo 2 >a; git commit -qam Second
		cd "$root"; git -C project branch -m main; git clone -q --bare project o/r.git; git -C o/r.git config http.receivepack true`)
	in, err := haul.Out(ctx, b, haultest.Inside(b), "")
	must(err)
	must(in.Accept(ctx))
	repo, err := project.Open(b.Project, b.Git)
	must(err)
	plan, err := merge.Prepare(ctx, b, repo, merge.Options{})
	must(err)
	server := httptest.NewServer(&cgi.Handler{Path: b.Git.Path, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	remote, err := github.ParseRemote(server.URL+"/o/r", nil)
	must(err)

	p := &publication{branch: b, project: repo, masker: new(masker), base: "main", client: github.Client{Remote: remote, APIURL: server.URL, Transport: pullOpener(cancel)}}
	_, err = p.publish(ctx, plan)
	must(err)
	if kept, err := repo.Line(t.Context(), "rev-parse", b.Ref()); err != nil || kept != plan.Result {
		t.Errorf("the project has %q, %v, want %s", kept, err, plan.Result)
	}
}
