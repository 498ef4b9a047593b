package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"time"

	"k8s.io/client-go/transport"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
	"github.com/koloni-dev/koloni/orchestrator/output"
)

// A plugin is a kubeconfig's program that prints a token or a certificate.
type plugin struct {
	APIVersion   string `yaml:"apiVersion"`
	Command      string
	Args         []string
	Env          []struct{ Name, Value string }
	WantsCluster bool `yaml:"provideClusterInfo"`

	// These are confine's.
	dir string
	env []string

	mu   sync.Mutex
	last *credential
}

type credential struct {
	Token, ClientCertificateData, ClientKeyData string
	ExpirationTimestamp                         time.Time

	certificate *tls.Certificate
}

// confine has it run as a hook does: from a safe place, with a safe PATH, and in an empty folder.
func (p *plugin) confine(host hooks.Runner, cluster clusterEntry) error {
	path, searchPath, err := host.Find(p.Command, p.Args...)
	if err != nil {
		return fault.Refused.Errorf("the kubeconfig's credential plugin cannot be run: %w", err)
	}
	info, err := p.info(cluster)
	p.Command, p.dir, p.env = path, host.Dir, append(os.Environ(), "PATH="+searchPath)
	for _, variable := range p.Env {
		if host.NamesWritable(variable.Value) {
			return fault.Refused.Errorf("the kubeconfig gives its credential plugin a %s that names a project, where agents can write; move that file out", variable.Name)
		}
		p.env = append(p.env, variable.Name+"="+variable.Value)
	}
	p.env = append(p.env, "KUBERNETES_EXEC_INFO="+string(info))
	return err
}

// info is the ExecCredential that asks it.
func (p *plugin) info(c clusterEntry) (_ []byte, err error) {
	spec := object{"interactive": false}
	if p.WantsCluster {
		if len(c.CAData) == 0 && c.CAFile != "" {
			if c.CAData, err = os.ReadFile(c.CAFile); err != nil {
				return nil, errUnusable(err)
			}
		}
		cluster := struct {
			Server        string `json:"server"`
			ServerName    string `json:"tls-server-name,omitempty"`
			Insecure      bool   `json:"insecure-skip-tls-verify,omitempty"`
			CAData        []byte `json:"certificate-authority-data,omitempty"`
			Proxy         string `json:"proxy-url,omitempty"`
			NoCompression bool   `json:"disable-compression,omitempty"`
			Config        any    `json:"config"`
		}{c.Server, c.ServerName, c.Insecure, c.CAData, c.Proxy, c.NoCompression, nil}
		for _, e := range c.Extensions {
			if e.Name == "client.authentication.k8s.io/exec" {
				cluster.Config = e.Extension
			}
		}
		spec["cluster"] = cluster
	}
	return json.Marshal(object{"apiVersion": p.APIVersion, "kind": "ExecCredential", "spec": spec})
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// signIn gives config's requests and connections what the plugin prints.
func (p *plugin) signIn(config *transport.Config) {
	config.TLS.GetCertHolder = &transport.GetCertHolder{GetCert: func() (*tls.Certificate, error) {
		c, err := p.current()
		if err != nil {
			return nil, err
		}
		return c.certificate, nil
	}}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(request *http.Request) (*http.Response, error) {
			c, err := p.current()
			if err != nil {
				return nil, err
			}
			request = request.Clone(request.Context())
			// A connection that was kept would outlive its certificate.
			if request.Close = c.certificate != nil; c.Token != "" {
				request.Header.Set("Authorization", "Bearer "+c.Token)
			}
			reply, err := next.RoundTrip(request)
			if err == nil && reply.StatusCode == http.StatusUnauthorized {
				p.forget(c)
			}
			return reply, err
		})
	})
}

func (p *plugin) forget(c *credential) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last == c {
		p.last = nil
	}
}

// current runs it only if what it printed last has expired, or was turned down.
func (p *plugin) current() (_ *credential, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.last; c == nil || !c.ExpirationTimestamp.IsZero() && time.Now().After(c.ExpirationTimestamp) {
		if p.last, err = p.run(); err != nil {
			return nil, fmt.Errorf("getting credentials from %s: %w", p.Command, err)
		}
	}
	return p.last, nil
}

func (p *plugin) run() (*credential, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTime)
	defer cancel()
	stderr := output.NewBuffer(0, 1<<10)
	cmd := exec.CommandContext(ctx, p.Command, p.Args...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = p.dir, p.env, stderr, time.Second
	text, err := cmd.Output()
	if said, _, _ := stderr.Text(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, said)
	}
	var printed struct{ Status credential }
	c := &printed.Status
	if json.Unmarshal(text, &printed) != nil || cmp.Or(c.Token, c.ClientCertificateData) == "" {
		return nil, errors.New("it printed neither a token nor a certificate")
	} else if c.ClientCertificateData != "" {
		certificate, err := tls.X509KeyPair([]byte(c.ClientCertificateData), []byte(c.ClientKeyData))
		if err != nil {
			return nil, err
		}
		c.certificate = &certificate
	}
	return c, nil
}
