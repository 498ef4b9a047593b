package github

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/mask"
)

const (
	requestTime   = time.Minute
	maxReplyBytes = 8 << 20
	maxRedirects  = 5
)

// A Client acts on one Remote with the person's token.
type Client struct {
	Remote
	APIURL, Token string
	Transport     http.RoundTripper
	// GitEnv holds the variables by which git and ssh reach the remote.
	GitEnv []string
	// Patient has requests to the API and to LFS wait out a rate limit, where nobody is there to try again.
	Patient   bool
	onlyReads bool
}

// basic is the Authorization that git's and LFS's servers take.
func (c Client) basic() string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+c.Token))
}

// quote makes what a server said fit for an error. It may repeat what it was sent.
func (c Client) quote(said string) string {
	if c.Token != "" {
		said = strings.NewReplacer(c.basic()[len("Basic "):], mask.Stars, c.Token, mask.Stars).Replace(said)
	}
	return fmt.Sprintf("%.1000s", strings.TrimSpace(said))
}

// call makes a request of the API, at a path below the repository's.
func (c Client) call(ctx context.Context, method, path string, body, reply any) error {
	// No version is named, so that each server uses one that it has. The fields that koloni reads are in all.
	header := http.Header{"Accept": {"application/vnd.github+json"}, "Content-Type": {"application/json"}}
	if c.Token != "" {
		header.Set("Authorization", "Bearer "+c.Token)
	}
	address := strings.TrimSuffix(c.APIURL, "/") + "/repos/" + c.Owner + "/" + c.Name + path
	return c.patiently(ctx, func() error { return c.exchange(ctx, method, address, header, body, reply) })
}

// exchange sends a body as JSON, if there is one, and decodes the reply, if one is wanted.
func (c Client) exchange(ctx context.Context, method, address string, header http.Header, body, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body) // It has only strings, numbers and lists.
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header = header
	return c.send(request, reply)
}

func (c Client) send(request *http.Request, reply any) error {
	request.Header.Set("User-Agent", "koloni")
	host := request.URL.Host
	// A repository that was renamed answers with its new place on the same server.
	client := http.Client{Transport: c.Transport, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if !sameServer(next.URL, request.URL) || next.Method != request.Method || len(before) > maxRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(request)
	if failed, is := errors.AsType[*url.Error](err); is {
		// Without the address, whose query may be a signature.
		return fault.Unavailable.Errorf("no answer from %s: %s; check the connection, and ca and proxy under [network] in your settings", host, c.quote(failed.Err.Error()))
	}
	defer response.Body.Close()
	body := json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode >= http.StatusMultipleChoices {
		var said complaint
		_ = body.Decode(&said) // Without it, the status must do.
		return c.explain(host, response, said)
	}
	if reply != nil && body.Decode(reply) != nil {
		return notGitHub(host)
	}
	return nil
}

func sameServer(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

func notGitHub(host string) error {
	return fault.Unavailable.Errorf("%s did not answer as GitHub does; check the remote's address and GITHUB_API_URL", host)
}

// A complaint is the body of a reply that is no success.
type complaint struct {
	Message string
	Errors  []struct{ Field, Code, Message string }
}

func (c complaint) String() string {
	parts := []string{c.Message}
	for _, e := range c.Errors {
		if e.Message == "" {
			e.Message = e.Field + " is " + e.Code
		}
		parts = append(parts, e.Message)
	}
	return strings.Join(parts, ": ")
}

// explain never gives fault.Unauthorized, which is about koloni's own keys.
func (c Client) explain(host string, response *http.Response, said complaint) error {
	class, next := fault.Unavailable, "try again later"
	wait, isLimited := rateLimitWait(response, said)
	switch status := response.StatusCode; {
	case isLimited:
		class, next = fault.Busy, fmt.Sprintf("that is a rate limit, so try again in %s", wait)
	case c.onlyReads && (status == http.StatusNotFound || status == http.StatusGone || status == http.StatusForbidden || c.Token == "" && status == http.StatusUnauthorized):
		class, next = fault.NotFound, "check that "+c.String()+" has that issue. A private one takes a token for "+c.Host()+" that may read issues: set GH_TOKEN, or run gh auth login"
	case status == http.StatusUnauthorized:
		class, next = fault.Invalid, "the token is wrong or has expired: set GH_TOKEN to another, or run gh auth login"
	case status == http.StatusForbidden && strings.Contains(said.Message, "GitHub Actions is not permitted"):
		class, next = fault.Refused, "let Actions create pull requests, in the repository's settings under Actions, General, or give the job another token"
	case status == http.StatusForbidden:
		class, next = fault.Refused, "give the token write access to the contents and pull requests of "+c.String()
	case status == http.StatusNotFound:
		class, next = fault.NotFound, "check that "+c.String()+" exists, and that the token may see it"
	case status == http.StatusUnprocessableEntity:
		class, next = fault.Invalid, "check --base and the other flags"
	case status < http.StatusBadRequest:
		next = "koloni takes the token nowhere else, so if the repository has moved, run git remote set-url"
	}
	err := class.Errorf("%s answered %d (%s); %s", host, response.StatusCode, c.quote(said.String()), next)
	if isLimited {
		return rateLimit{err, wait}
	}
	return err
}
