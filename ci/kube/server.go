package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// requestsPerSecond is the most Jobs that one caller creates and deletes. The wait for that is no part of requestTime.
const requestsPerSecond = 50

// A server is an API server, and the namespace to use there.
type server struct {
	address, namespace string
	config             *transport.Config
	client             http.RoundTripper
	limiter            *rate.Limiter
}

// connect takes host for where agents can write.
func connect(o Options, host hooks.Runner) (*server, error) {
	klog.SetLogger(logr.Discard())
	t, err := findTarget(o.Context, host)
	if err != nil {
		return nil, err
	} else if !strings.HasPrefix(t.cluster.Server, "https://") {
		return nil, fault.Invalid.Errorf("the cluster's address %q does not start with https://, and secrets would go there; use another context", t.cluster.Server)
	}
	c, u := t.cluster, t.user
	config := &transport.Config{
		UserAgent: "koloni/" + o.Version, BearerToken: u.Token, BearerTokenFile: u.TokenFile, Proxy: http.ProxyFromEnvironment, DisableCompression: c.NoCompression,
		TLS: transport.TLSConfig{
			ServerName: c.ServerName, Insecure: c.Insecure, CAFile: c.CAFile, CAData: c.CAData, CertFile: u.CertFile, CertData: u.CertData, KeyFile: u.KeyFile, KeyData: u.KeyData,
		},
	}
	if c.Proxy != "" {
		config.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(c.Proxy) }
	}
	if u.Exec != nil {
		if err := u.Exec.confine(host, c); err != nil {
			return nil, err
		}
		u.Exec.signIn(config)
	}
	client, err := transport.New(config)
	if err != nil {
		return nil, errUnusable(err)
	}
	return &server{strings.TrimSuffix(c.Server, "/"), cmp.Or(o.Namespace, t.namespace, "default"), config, client, rate.NewLimiter(requestsPerSecond, requestsPerSecond)}, nil
}

func errUnusable(cause error) error {
	return fault.Invalid.Errorf("the kubeconfig cannot be used: %w; mend it until kubectl get pods works", cause)
}

// url is that of a resource in the namespace. group is such as api/v1.
func (s *server) url(group, resource string, query url.Values) string {
	return s.address + "/" + group + "/namespaces/" + url.PathEscape(s.namespace) + "/" + resource + "?" + query.Encode()
}

// A refusal is a reply that is no success.
type refusal struct {
	code int
	remark
}

func (r *refusal) Error() string { return r.Message }

func refusalIn(reply *http.Response) *refusal {
	defer reply.Body.Close()
	var status remark
	_ = json.NewDecoder(io.LimitReader(reply.Body, 1<<16)).Decode(&status) // a proxy's is no JSON
	return &refusal{reply.StatusCode, remark{status.Reason, cmp.Or(status.Message, reply.Status)}}
}

func refusedWith(err error, code int) bool {
	r, is := errors.AsType[*refusal](err)
	return is && r.code == code
}

// open returns a reply's body. It asks again for as long as the server is too busy, and once with new credentials.
func (s *server) open(ctx context.Context, method, address string, body []byte) (io.ReadCloser, error) {
	for renewed := false; ; {
		request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", "application/json")
		reply, err := s.client.RoundTrip(request)
		if err != nil {
			return nil, err
		} else if reply.StatusCode < http.StatusMultipleChoices {
			return reply.Body, nil
		}
		refused := refusalIn(reply)
		seconds, untold := strconv.Atoi(reply.Header.Get("Retry-After"))
		switch {
		case refused.code == http.StatusUnauthorized && !renewed:
			renewed = true
			continue
		case refused.code == http.StatusTooManyRequests, refused.code >= http.StatusInternalServerError && untold == nil:
		case refused.Reason == "Conflict": // two requests counted against one quota at once
		default:
			return nil, refused
		}
		select {
		case <-time.After(time.Duration(max(seconds, 1))*time.Second + rand.N(time.Second/2)):
		case <-ctx.Done():
			return nil, refused
		}
	}
}

// call decodes a reply, which may take requestTime.
func (s *server) call(ctx context.Context, method, address string, body []byte, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	reply, err := s.open(ctx, method, address, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	return json.NewDecoder(reply).Decode(into)
}

func (s *server) failure(action string, err error) error {
	return fault.Unavailable.Errorf("cannot %s in the namespace %s at %s: %w; see docs/clusters.md for what the cluster must allow", action, s.namespace, s.address, err)
}
