package github

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/blobs"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
)

// This file speaks LFS's batch API itself, since git-lfs takes its server from a file that the agent can commit.

const (
	lfsType      = "application/vnd.git-lfs+json"
	lfsBatchSize = 100 // GitHub's limit
	lfsMargin    = 30 * time.Second
)

// Pointers returns the LFS pointers in the commits of tip's history that none of the others has.
func Pointers(ctx context.Context, repo git.Repo, tip string, others []string) (pointers []blobs.Pointer, err error) {
	listed, err := repo.Output(ctx, except(others), "rev-list", "--objects", "--no-object-names", "--filter-provided-objects",
		"--filter=object:type=blob", "--filter=blob:limit="+strconv.Itoa(blobs.MaxPointerBytes+1), tip, "--ignore-missing", "--stdin")
	if err != nil {
		return nil, err
	}
	err = blobs.Read(ctx, repo, strings.Fields(listed), func(_ int, content []byte) error {
		if pointer, is := blobs.ParsePointer(content); is {
			pointers = append(pointers, pointer)
		}
		return nil
	})
	return pointers, err
}

// An lfsObject is the server's word on one. It has no actions if the server has the content.
type lfsObject struct {
	blobs.Pointer
	Actions struct{ Upload, Verify *lfsAction }
	Error   *struct{ Message string }
	asked   time.Time
}

type lfsAction struct {
	Href      string
	Header    map[string]string
	ExpiresIn int32     `json:"expires_in"`
	ExpiresAt time.Time `json:"expires_at"`
}

// isStale reports whether an address that was asked for at that time is about to expire.
func (a *lfsAction) isStale(asked time.Time) bool {
	if a == nil {
		return false
	}
	end := a.ExpiresAt
	if a.ExpiresIn != 0 {
		end = asked.Add(time.Duration(a.ExpiresIn) * time.Second)
	}
	return !end.IsZero() && time.Until(end) < lfsMargin
}

// Upload gives the remote's LFS server the content that it lacks, from b.
func (c Client) Upload(ctx context.Context, b *branches.Branch, pointers []blobs.Pointer) error {
	var known map[blobs.Pointer]lfsObject
	for i, pointer := range pointers {
		err := c.patiently(ctx, func() (err error) {
			if o, has := known[pointer]; !has || o.Actions.Upload.isStale(o.asked) {
				if known, err = c.askAbout(ctx, b, pointers[i:min(len(pointers), i+lfsBatchSize)]...); err != nil {
					return err
				}
			}
			return c.upload(ctx, known[pointer], pointer.Find(b))
		})
		if err == nil {
			err = c.patiently(ctx, func() error { return c.verify(ctx, b, known[pointer]) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// askAbout returns the server's word on each of one batch.
func (c Client) askAbout(ctx context.Context, b *branches.Branch, batch ...blobs.Pointer) (map[blobs.Pointer]lfsObject, error) {
	var reply struct{ Objects []lfsObject }
	header := http.Header{"Accept": {lfsType}, "Content-Type": {lfsType}, "Authorization": {c.basic()}}
	request := map[string]any{"operation": "upload", "transfers": []string{"basic"}, "objects": batch, "ref": map[string]string{"name": b.Ref()}}
	asked := time.Now()
	if err := c.exchange(ctx, http.MethodPost, c.webAddress()+"/info/lfs/objects/batch", header, request, &reply); err != nil {
		return nil, err
	}
	known := map[blobs.Pointer]lfsObject{}
	// By what was asked, so that the server cannot name another object of the person's.
	for _, pointer := range batch {
		i := slices.IndexFunc(reply.Objects, func(o lfsObject) bool { return o.Pointer == pointer })
		if i < 0 {
			return nil, notGitHub(c.Host())
		}
		o := reply.Objects[i]
		if o.Error != nil {
			return nil, fault.Refused.Errorf("%s refused the LFS object %s (%s); take that file out of the commits", c.Remote, o.Hash, c.quote(o.Error.Message))
		}
		o.asked = asked
		known[pointer] = o
	}
	return known, nil
}

func (c Client) upload(ctx context.Context, o lfsObject, path string) error {
	switch {
	case o.Actions.Upload == nil:
		return nil
	case path == "":
		return fault.Conflict.Errorf("a commit points to the LFS object %s, which neither koloni nor %s has; add that file again in the workspace", o.Hash, c.Remote)
	}
	header, err := c.headerFor(o.Actions.Upload, "application/octet-stream")
	if err != nil {
		return err
	}
	content, err := os.Open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, o.Actions.Upload.Href, content)
	if err != nil {
		return err
	}
	request.Header, request.ContentLength = header, o.Size
	return c.send(request, nil)
}

// verify tells the server of an upload, if it asked for that.
func (c Client) verify(ctx context.Context, b *branches.Branch, o lfsObject) error {
	if o.Actions.Upload != nil && o.Actions.Verify.isStale(o.asked) { // as after a long upload
		known, err := c.askAbout(ctx, b, o.Pointer)
		if err != nil {
			return err
		}
		o = known[o.Pointer]
	}
	if o.Actions.Upload == nil || o.Actions.Verify == nil {
		return nil
	}
	header, err := c.headerFor(o.Actions.Verify, lfsType)
	if err != nil {
		return err
	}
	return c.exchange(ctx, http.MethodPost, o.Actions.Verify.Href, header, o.Pointer, nil)
}

// headerFor adds the token only for the remote's own server. GitHub's objects go to another, with a key for each.
func (c Client) headerFor(action *lfsAction, contentType string) (http.Header, error) {
	to, err := url.Parse(action.Href)
	if err != nil || to.Scheme != "https" && (to.Scheme != c.site.Scheme || !isPrivate(to)) {
		return nil, notGitHub(c.Host())
	}
	header := http.Header{"Accept": {lfsType}, "Content-Type": {contentType}}
	for name, value := range action.Header {
		header.Set(name, value)
	}
	if sameServer(to, &c.site) {
		header.Set("Authorization", cmp.Or(header.Get("Authorization"), c.basic()))
	}
	return header, nil
}
