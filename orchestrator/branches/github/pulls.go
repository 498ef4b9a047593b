package github

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
)

// A Proposal is a pull request to open. Head and Base are names of the remote's branches.
type Proposal struct {
	Title string `json:"title"`
	Body  string `json:"body"`
	Head  string `json:"head"`
	Base  string `json:"base"`
	Draft bool   `json:"draft"`
}

// A Pull is a pull request that is open.
type Pull struct {
	Number     int
	URL        string `json:"html_url"`
	Head, Base struct{ Ref, Label string }
}

// FindPull returns the open one for a branch, or nil. With no base, any will do.
func (c Client) FindPull(ctx context.Context, head, base string) (*Pull, error) {
	label := c.Owner + ":" + head
	query := url.Values{"state": {"open"}, "head": {label}}
	if base != "" {
		query.Set("base", base)
	}
	var open []*Pull
	if err := c.call(ctx, http.MethodGet, "/pulls?"+query.Encode(), nil, &open); err != nil {
		return nil, err
	}
	for _, pull := range open {
		if pull != nil && pull.Head.Ref == head && strings.EqualFold(pull.Head.Label, label) {
			return pull, nil
		}
	}
	return nil, nil
}

// OpenPull opens one, or returns the one that somebody has opened meanwhile.
func (c Client) OpenPull(ctx context.Context, p Proposal) (pull *Pull, created bool, err error) {
	pull = new(Pull)
	err = c.call(ctx, http.MethodPost, "/pulls", p, pull)
	// Only its wording tells that 422 from the others, so look instead.
	if errors.Is(err, fault.Invalid) {
		if open, _ := c.FindPull(ctx, p.Head, p.Base); open != nil {
			return open, false, nil
		}
	}
	if err == nil && pull.URL == "" {
		err = notGitHub(c.Host())
	}
	return pull, err == nil, err
}
