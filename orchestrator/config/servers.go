package config

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/net/http/httpguts"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// MaxServers is how many MCP servers one file may name.
const MaxServers = 100

// A Server is somebody else's MCP server. With neither Command nor URL, it
// holds what the person gives to the one of that name that a client brings.
type Server struct {
	Command []string
	// URL and the values of Headers may name Secrets, as ${NAME}.
	URL     string
	Headers map[string]string
	// Env is like the Settings' own.
	Env []string
	// Grants has Net, Send, Service and Read.
	Grants  wire.Grants
	Secrets []Secret
	// Trusted lets its tools be called without a card.
	Trusted bool
	// Timeout and StartTimeout are 0 for the usual ones.
	Timeout, StartTimeout time.Duration
	// Personal says that it is in the person's own file.
	Personal bool
}

func serverFields(s *Server) []field {
	return []field{
		plain("command", &s.Command, command),
		plain("url", &s.URL, text(func(address string) (string, error) { return address, CheckServerURL(address) })),
		plain("headers", &s.Headers, headers),
		plain("env", &s.Env, texts(variable)),
		plain("net", &s.Grants.Net, texts(hostOrPreset)),
		plain("send", &s.Grants.Send, texts(host)),
		plain("service", &s.Grants.Service, texts(service)),
		plain("read", &s.Grants.Read, texts(absolutePath)),
		secretSections(plain("secrets", &s.Secrets, secrets)),
		plain("trusted", &s.Trusted, boolean),
		plain("timeout", &s.Timeout, duration),
		plain("start_timeout", &s.StartTimeout, duration),
	}
}

// serverSections reads each [mcp.NAME]. A project's takes the place of the person's of the same name.
func (l *layer) serverSections() field {
	replacingLoosens := func(before map[string]Server, more map[string]Server) (map[string]Server, bool) {
		merged := map[string]Server{}
		maps.Copy(merged, before)
		maps.Copy(merged, more)
		return merged, true
	}
	return namedSections("mcp", "server", MaxServers, setting(l, "", &l.Servers, l.server, replacingLoosens).set)
}

func (l *layer) server(v *value) (map[string]Server, error) {
	if args := v.find("args"); args != nil {
		return nil, args.blame(errors.New(`the arguments follow the program in command; write command = ["npx", "-y", "some-server"]`))
	}
	s := Server{Personal: l.project == ""}
	if err := readNamed(v, serverFields(&s)); err != nil {
		return nil, err
	}
	if v.name == "" || len(v.name) > 100 || visible.Line(v.name) != v.name {
		return nil, errors.New("a server's name has 1 to 100 characters, all visible; choose one like search")
	}
	return map[string]Server{v.name: s}, s.check()
}

func (s Server) check() error {
	switch {
	case s.Command != nil && s.URL != "":
		return errors.New("has both a command and a url; keep one")
	case s.Command != nil && s.Headers != nil:
		return errors.New("has headers, which only a url needs; give a program env or secrets")
	case s.URL != "" && len(s.Env)+len(s.Grants.Net)+len(s.Grants.Send)+len(s.Grants.Read) > 0:
		return errors.New("has env, net, send or read, which only a command needs; remove them")
	case slices.ContainsFunc(s.Secrets, func(secret Secret) bool { return secret.Ask }):
		return errors.New("has a secret with ask, and a server gets its secrets when it starts; remove that line")
	}
	for _, text := range append(slices.Collect(maps.Values(s.Headers)), s.URL) {
		if strings.Contains(s.Expand(text, func(Secret) string { return "" }), "${") {
			return errors.New(`its url or a header has a ${NAME} that is none of its secrets; add secrets = [{name = "NAME"}]`)
		}
	}
	return nil
}

// Expand puts the value of each of the server's secrets in the place of its ${NAME}.
func (s Server) Expand(text string, value func(Secret) string) string {
	var pairs []string
	for _, secret := range s.Secrets {
		pairs = append(pairs, "${"+secret.Name+"}", value(secret))
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// CheckServerURL returns an error that never holds the address, which may have a key in it.
func CheckServerURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return errors.New("must be an address that starts with https://")
	} else if u.User != nil {
		return errors.New("must have no user or password; a login goes in headers")
	}
	return nil
}

func headers(v *value) (map[string]string, error) {
	if v.kind != unstable.Table {
		return nil, errors.New(`must be a table; write it as {Authorization = "Bearer ${MY_TOKEN}"}`)
	}
	all := map[string]string{}
	for _, header := range v.inner {
		if header.kind != unstable.String || !httpguts.ValidHeaderFieldName(header.name) || !httpguts.ValidHeaderFieldValue(header.text) {
			return nil, header.blame(errors.New("must be a header's name, and one line of text in quotes"))
		}
		all[header.name] = header.text
	}
	return all, nil
}
