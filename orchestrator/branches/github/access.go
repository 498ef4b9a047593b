package github

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/netpolicy/upstream"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// Access is what the person has for reaching a remote.
type Access struct {
	// Token is for APIURL, as Remote.API takes it.
	Token, APIURL string
	SSHAgent      string
	Network       config.Network
	// Runner finds gh and ssh.
	Runner hooks.Runner
	// Dir is a folder of koloni's, for a file of certificates.
	Dir string
}

// NewClient returns one for the remote at address. It connects to nothing yet.
func NewClient(ctx context.Context, address string, a Access) (Client, error) {
	c, isGiven, err := a.reach(ctx, address)
	switch {
	case err != nil:
	case c.Token == "" && isGiven:
		err = fault.Invalid.Errorf("there is no token for %s; set GH_TOKEN, or run gh auth login", c.Host())
	case c.Token == "":
		err = fault.Invalid.Errorf("there is no token for %s, and one for another host is not sent there; if it is a GitHub server, set GH_HOST=%[1]s and GH_TOKEN (GITHUB_API_URL overrides GH_HOST), or run gh auth login --hostname %[1]s", c.Host())
	default:
		c.GitEnv, err = a.gitEnv()
	}
	return c, err
}

// NewReader returns a Client that only reads from the API, and can do without a token.
func NewReader(ctx context.Context, address string, a Access) (Client, error) {
	c, _, err := a.reach(ctx, address)
	c.onlyReads = true
	return c, err
}

// TokenInEnv returns the token in the person's variables, and the API that it is for.
func TokenInEnv() (token, api string) {
	token, api = cmp.Or(os.Getenv("GH_TOKEN"), os.Getenv("GITHUB_TOKEN")), os.Getenv("GITHUB_API_URL")
	if host := strings.ToLower(os.Getenv("GH_HOST")); api == "" && host != "" {
		api = APIAt(url.URL{Scheme: "https", Host: host})
	}
	if strings.Contains(api, "/api/v3") {
		token = cmp.Or(os.Getenv("GH_ENTERPRISE_TOKEN"), os.Getenv("GITHUB_ENTERPRISE_TOKEN"), token)
	}
	return token, api
}

// reach finds the API and the token, if there is one. isGiven is as from Remote.API.
func (a Access) reach(ctx context.Context, address string) (c Client, isGiven bool, err error) {
	if c.Remote, err = ParseRemote(address, func(alias string) string { return a.sshHost(ctx, alias) }); err != nil {
		return c, false, err
	}
	if c.APIURL, isGiven, err = c.API(a.APIURL); err != nil {
		return c, false, err
	} else if isGiven {
		c.Token = strings.TrimSpace(a.Token)
	}
	if c.Token == "" {
		c.Token = a.tokenOfGH(ctx, c.Host())
	}
	if strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return c, false, fault.Invalid.Errorf("the token for %s has a space or another character that no token has; copy it again", c.Host())
	}
	c.Transport, err = a.transport()
	return c, isGiven, err
}

// tokenOfGH returns the one that gh has stored for host, or "". Those in variables, gh would give for any host.
func (a Access) tokenOfGH(ctx context.Context, host string) string {
	token, _ := a.Runner.Secret(ctx, config.Program{Command: []string{
		"env", "-u", "GH_TOKEN", "-u", "GITHUB_TOKEN", "-u", "GH_ENTERPRISE_TOKEN", "-u", "GITHUB_ENTERPRISE_TOKEN", "gh", "auth", "token", "--hostname", host,
	}})
	return token
}

// sshHost asks ssh, which for that connects to nothing.
func (a Access) sshHost(ctx context.Context, alias string) string {
	path, searchPath, err := a.Runner.Find("ssh")
	if err != nil || alias == publicHost {
		return alias
	}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "-G", alias)
	cmd.Dir, cmd.Env = a.Runner.Dir, []string{"PATH=" + searchPath}
	printed, _ := cmd.Output() // If ssh is broken, the push will say so.
	for line := range strings.Lines(string(printed)) {
		if host, is := strings.CutPrefix(strings.TrimSpace(line), "hostname "); is && isPlainName(host) {
			return host
		}
	}
	return alias
}

func (a Access) transport() (http.RoundTripper, error) {
	dialer, err := upstream.New(upstream.Options{CAFiles: a.Network.CAFiles, Proxy: a.Network.Proxy})
	if err != nil {
		return nil, err
	}
	transport := dialer.ServiceTransport()
	transport.TLSHandshakeTimeout, transport.ResponseHeaderTimeout, transport.DisableKeepAlives = requestTime, requestTime, true
	return transport, nil
}

// gitEnv has git go the same way as transport does.
func (a Access) gitEnv() ([]string, error) {
	env := []string{"SSH_AUTH_SOCK=" + a.SSHAgent}
	for _, name := range []string{"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	if a.Network.Proxy != "" {
		env = append(env, "https_proxy="+a.Network.Proxy)
	}
	if len(a.Network.CAFiles) == 0 {
		if file := os.Getenv("SSL_CERT_FILE"); file != "" {
			env = append(env, "GIT_SSL_CAINFO="+file)
		}
		return env, nil
	}
	bundle, err := images.HostBundle(a.Network.CAFiles)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(a.Dir, "roots.pem")
	return append(env, "GIT_SSL_CAINFO="+file), os.WriteFile(file, bundle, 0o600)
}
