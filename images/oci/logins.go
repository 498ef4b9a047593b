package oci

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/koloni-dev/koloni/internal/fault"
)

// helperTime leaves room to unlock a keyring.
const helperTime = 2 * time.Minute

// Logins is a keychain of what docker login and podman login have stored.
// go-containerregistry's own would run whichever helper is first on PATH.
type Logins struct {
	// Env is the person's, in which the files are named and helpers run.
	Env []string
	// Find returns the path of a program that no agent can have written, and a PATH of only such places.
	Find func(name string, args ...string) (path, searchPath string, err error)
	// Dir is where helpers run.
	Dir string
}

// loginFile is Docker's config.json or Podman's auth.json.
type loginFile struct {
	Auths       map[string]authn.AuthConfig
	CredHelpers map[string]string
	CredsStore  string
}

func (l Logins) getenv(name string) (value string) {
	for _, variable := range l.Env {
		if rest, ok := strings.CutPrefix(variable, name+"="); ok {
			value = rest
		}
	}
	return value
}

// files lists them in the order in which they count. A relative path would be read from a project.
func (l Logins) files() []string {
	home := l.getenv("HOME")
	return slices.DeleteFunc([]string{
		filepath.Join(cmp.Or(l.getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker")), "config.json"),
		l.getenv("REGISTRY_AUTH_FILE"),
		filepath.Join(l.getenv("XDG_RUNTIME_DIR"), "containers/auth.json"),
		filepath.Join(cmp.Or(l.getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "containers/auth.json"),
	}, func(path string) bool { return !filepath.IsAbs(path) })
}

// Resolve is ResolveContext without a context.
func (l Logins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return l.ResolveContext(context.Background(), target)
}

// ResolveContext returns the first login that is stored for a repository, or else authn.Anonymous.
func (l Logins) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	for _, path := range l.files() {
		var file loginFile
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		// The parser's error could quote a password.
		if err != nil || json.Unmarshal(text, &file) != nil {
			return nil, fault.Invalid.Errorf("your logins in %s cannot be read; mend or remove that file", path)
		}
		login, _ := lookUp(file.Auths, target.String())
		helper, isNamed := lookUp(file.CredHelpers, target.RegistryStr())
		if !isNamed {
			helper = file.CredsStore
		}
		if helper != "" {
			if login, err = l.ask(ctx, helper, target.RegistryStr()); err != nil {
				return nil, fault.Unavailable.Errorf("the credential helper docker-credential-%s, which %s names, gave no login: %w", helper, path, err)
			}
		}
		if login.Password != "" || login.IdentityToken != "" || login.RegistryToken != "" {
			return authn.FromConfig(login), nil
		}
	}
	return authn.Anonymous, nil
}

// lookUp finds the entry for the longest start of a repository's name, as Podman does.
// Docker's older keys are addresses, of which only the host counts.
func lookUp[T any](entries map[string]T, repository string) (found T, ok bool) {
	for want := repository; want != "."; want = path.Dir(want) {
		if found, ok = entries[want]; ok {
			return found, true
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			_, address, isAddress := strings.Cut(key, "://")
			if !isAddress {
				address = key
			}
			host, within, _ := strings.Cut(address, "/")
			if isAddress {
				within = ""
			}
			// That also gives the default registry its one name.
			if registry, err := name.NewRegistry(host, name.StrictValidation); err == nil && path.Join(registry.RegistryStr(), within) == want {
				return entries[key], true
			}
		}
	}
	return found, false
}

// ask speaks the protocol of docker-credential-helpers.
func (l Logins) ask(ctx context.Context, helper, host string) (login authn.AuthConfig, err error) {
	if strings.Contains(helper, "/") {
		return login, errors.New("that is a path; give a program's name")
	}
	program, searchPath, err := l.Find("docker-credential-" + helper)
	if err != nil {
		return login, err
	}
	if host == name.DefaultRegistry {
		host = authn.DefaultAuthKey
	}
	ctx, cancel := context.WithTimeout(ctx, helperTime)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "get")
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.WaitDelay = l.Dir, append(slices.Clone(l.Env), "PATH="+searchPath), strings.NewReader(host), time.Second
	printed, err := cmd.Output()
	var reply struct{ Username, Secret string }
	switch {
	case bytes.Contains(printed, []byte("credentials not found")):
		return login, nil
	case err != nil && !errors.Is(err, exec.ErrWaitDelay), json.Unmarshal(printed, &reply) != nil:
		// What it printed could hold the secret.
		return login, errors.New("it failed; to see why, run: echo " + host + " | " + program + " get")
	case reply.Username == "<token>":
		return authn.AuthConfig{IdentityToken: reply.Secret}, nil
	}
	return authn.AuthConfig{Username: reply.Username, Password: reply.Secret}, nil
}
