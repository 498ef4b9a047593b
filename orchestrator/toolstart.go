package orchestrator

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/netpolicy/upstream"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
	"github.com/koloni-dev/koloni/orchestrator/toolservers"
)

// ownWords is an error that holds nothing that a server wrote.
type ownWords struct{ error }

func (o ownWords) Unwrap() error { return o.error }

func own(format string, args ...any) error { return ownWords{fmt.Errorf(format, args...)} }

// connectTo starts a program, or dials an address.
func (o *Orchestrator) connectTo(s *toolServer, rules *sandbox.Rules) (*toolservers.Conn, error) {
	if (len(s.Command) == 0) == (s.URL == "") {
		return nil, own("it needs a command or a url, and not both; mend it in the client's settings")
	}
	if err := o.readSecretFiles(s.workspace); err != nil {
		return nil, ownWords{err}
	}
	loans, values, err := o.lendToServer(s.life.ctx, s.workspace, s.Server)
	if err != nil {
		return nil, ownWords{err}
	}
	if s.URL == "" {
		return o.startProgram(s, rules, loans)
	}
	address, err := o.addressOf(s.serverSpec, values)
	if err != nil {
		return nil, ownWords{err}
	}
	conn, err := toolservers.Dial(s.life.ctx, address)
	if errors.Is(err, upstream.ErrNotPublic) || errors.Is(err, toolservers.ErrPlainHTTP) {
		target, _ := toolservers.Target(address.URL) // Dial has read it
		return nil, own("%w, and only a service of the person's is reached in that way. %s", err, s.advise(wire.AccessService, netpolicy.Need{Target: target}))
	}
	return conn, err
}

func (o *Orchestrator) addressOf(s serverSpec, values map[string]string) (address toolservers.Address, err error) {
	written := s.Expand(s.URL, func(secret config.Secret) string { return url.QueryEscape(values[secret.Name]) })
	if err := config.CheckServerURL(written); err != nil {
		return address, fmt.Errorf("its url %w", err)
	}
	address.URL, _ = url.Parse(written) // it was checked
	target, err := toolservers.Target(address.URL)
	if err != nil {
		return address, err
	}
	for _, secret := range s.Secrets {
		if host, _ := hosts.ParsePattern(secret.Host); secret.Host != "" && !host.Names(target.Host) {
			return address, fmt.Errorf("its secret %s is for %s, and its url leads to %s; mend one of them under %s", secret.Name, secret.Host, target.Host, s.section())
		}
	}
	address.Headers = maps.Clone(s.Headers)
	for name, value := range s.Headers {
		address.Headers[name] = s.Expand(value, func(secret config.Secret) string { return values[secret.Name] })
	}
	for _, text := range s.Grants.Service {
		service, _ := hosts.ParseService(text) // the settings were checked
		address.Services = append(address.Services, service)
	}
	if s.Personal && isLocal(hosts.Pattern{Host: target.Host}) {
		address.Services = append(address.Services, hosts.Service{Target: target, Address: target})
	}
	address.Dialer, err = o.newDialer(s.network)
	return address, err
}

func (o *Orchestrator) startProgram(s *toolServer, rules *sandbox.Rules, loans secrets.Loans) (*toolservers.Conn, error) {
	// Another program under the same name must not find this one's home, or leave anything in it.
	hash := sha256.Sum256(fmt.Appendf(nil, "%q %q", s.name, s.Command))
	dir := filepath.Join(o.workspaceDir(s.workspace.stored.ID), "servers", idEncoding.EncodeToString(hash[:10]))
	e, err := o.newEnclosure(enclosed{workspace: s.workspace, rules: rules, dir: dir, grants: s.Grants, loans: loans, advise: s.advise})
	if err == nil {
		s.enclosure.Store(e)
		err = e.connect(true)
	}
	if err != nil {
		return nil, ownWords{err}
	}
	return toolservers.Start(s.life.ctx, func(ctx context.Context, stdin io.Reader, stdout io.Writer) (func() error, error) {
		process, err := e.start(ctx, engine.Process{Args: s.Command, Stdin: stdin, Stdout: stdout, Stderr: s.log}, variablesOf(s.Server))
		if err != nil {
			return nil, s.explainEnd(sandbox.Outcome{}, err)
		}
		return func() error { return s.explainEnd(process.Wait()) }, nil
	}, s.log)
}

// explainEnd says why a program is no more.
func (s *toolServer) explainEnd(outcome sandbox.Outcome, failure error) error {
	outside := "It sees this machine's programs, and no project or home. For a file elsewhere, ask the person to add read = [\"ITS FOLDER\"] under " + s.section() + " in koloni's settings"
	tail := strings.ToLower(string(s.log.Last(explainedBytes)))
	switch {
	case errors.Is(failure, syscall.ENOENT):
		return own("its program %.300q was not found. %s", s.Command[0], outside)
	case failure != nil:
		return own("its program %.300q could not run: %w", s.Command[0], failure)
	case outcome.Stopped != nil:
		return outcome.Stopped
	case outcome.Limit != "":
		return own("it reached its limit of %s; the setting limits.%[1]s raises that", outcome.Limit)
	case slices.ContainsFunc([]string{"no such file", "cannot find module", "cannot open", "enoent"}, func(sign string) bool { return strings.Contains(tail, sign) }):
		return own("it ended with exit code %d. %s", outcome.Code, outside)
	}
	return own("it ended with exit code %d", outcome.Code)
}

// mostOfLog is how much of the end of a server's log goes with a failure.
const mostOfLog = 2 << 10

// explainServer returns koloni's words on a failure, and in a frame those that may be the server's.
func (o *Orchestrator) explainServer(s *toolServer, failure error) (reason, framed string) {
	w := s.workspace
	var theirs string
	_, isOwn := errors.AsType[ownWords](failure)
	_, isStop := errors.AsType[*sandbox.Stop](failure)
	switch reason = "the MCP server " + s.name + " failed: "; {
	case isOwn, errors.Is(failure, upstream.ErrOwnAPI):
		reason += failure.Error()
	case isStop:
		reason += "it was stopped, because " + failure.Error()
	case errors.Is(failure, toolservers.ErrLogin):
		reason += "it wants a login, or refuses the one that it got. A client's OAuth login does not carry over to koloni. " +
			`Ask the person for headers = {Authorization = "Bearer ${TOKEN}"} and secrets = [{name = "TOKEN"}] under ` + s.section() + " in koloni's settings"
	default:
		reason += "the error is in the frame"
		theirs = toolservers.Cut(w.masker.text(failure.Error()), mostOfLog)
	}
	// The log of one that goes on is no part of the failure.
	if log := strings.TrimSpace(w.masker.text(string(s.log.Last(maskMargin)))); log != "" && (s.failure != nil || s.conn.Err() != nil) {
		theirs = joinNotes(theirs, strings.ToValidUTF8(log[max(0, len(log)-mostOfLog):], ""))
	}
	advice, setbacks := s.takeSetbacks()
	if theirs = joinNotes(theirs, setbacks); theirs != "" {
		framed = o.frame(w, "an error of the MCP server "+s.name, theirs).Framed
	}
	return w.masker.text(joinNotes(reason, advice)), framed
}

func (s *toolServer) takeSetbacks() (advice, theirs string) {
	if e := s.enclosure.Load(); e != nil {
		return e.takeSetbacks()
	}
	return "", ""
}
