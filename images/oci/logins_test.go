package oci

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// This test is not parallel: a script cannot be run while another test's child has it open for writing.
func TestLogins(t *testing.T) {
	helpers := t.TempDir()
	for helper, script := range map[string]string{
		"echo":   `read -r host; echo "{\"Username\":\"u\",\"Secret\":\"$1 $host $PATH\"}"`,
		"token":  `echo '{"Username":"<token>","Secret":"refresh"}'`,
		"empty":  `echo credentials not found in native keychain; exit 1`,
		"broken": `echo hunter2; exit 1`,
	} {
		check(t, os.WriteFile(helpers+"/docker-credential-"+helper, []byte("#!/bin/sh\n"+script), 0o755))
	}
	find := func(name string, _ ...string) (string, string, error) {
		if strings.HasSuffix(name, "planted") {
			return "", "", errors.New("agents can write there")
		}
		return filepath.Join(helpers, name), "/safe", nil
	}
	auths := func(pairs ...string) string {
		var entries []string
		for i := 0; i < len(pairs); i += 2 {
			entries = append(entries, fmt.Sprintf(`%q: {"auth": %q}`, pairs[i], base64.StdEncoding.EncodeToString([]byte("u:"+pairs[i+1]))))
		}
		return `{"auths": {` + strings.Join(entries, ",") + `}}`
	}
	const private = "r.test/team/app"
	for _, c := range []struct{ docker, podman, repository, want string }{
		{"", "", private, ""},
		{auths("r.test", "docker"), auths("r.test", "podman"), private, "docker"},
		{auths("other.test", "docker"), auths("r.test", "host", "r.test/team", "team"), private, "team"},
		{auths("r.test:1", "port", "r.test/te", "prefix", "r.test.evil.test", "longer", "", "none"), "", private, ""},
		{auths("https://r.test/v2/", "address"), "", private, "address"},
		{auths(authn.DefaultAuthKey, "default"), "", "alpine", "default"},
		{auths(authn.DefaultAuthKey, "default"), "", private, ""},
		{`{"auths": {"r.test": {}}, "credsStore": "echo"}`, "", private, "get r.test /safe"},
		{`{"credsStore": "echo"}`, "", "alpine", "get " + authn.DefaultAuthKey + " /safe"},
		{`{"credsStore": "broken", "credHelpers": {"r.test": "token"}}`, "", private, "refresh"},
		{`{"credsStore": "empty"}`, auths("r.test", "podman"), private, "podman"},
		{`{"credsStore": "broken"}`, "", private, "error: it failed"},
		{`{"credsStore": "planted"}`, "", private, "error: agents can write"},
		{`{"credsStore": "x/../docker-credential-echo"}`, "", private, "error: that is a path"},
		{`{"auths": hunter2`, "", private, "error: cannot be read"},
	} {
		home := files{".docker/config.json": []byte(c.docker), "run/containers/auth.json": []byte(c.podman)}.folder(t)
		logins := Logins{Env: []string{"HOME=" + home, "XDG_RUNTIME_DIR=" + home + "/run", "PATH=/unsafe"}, Find: find, Dir: home}
		login, err := logins.Resolve(must(name.NewRepository(c.repository)))
		if why, fails := strings.CutPrefix(c.want, "error: "); fails {
			if !strings.Contains(fmt.Sprint(err), why) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%+v: got %v", c, err)
			}
		} else if got := must(must(login, err).Authorization()); got.Password+got.IdentityToken != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
	if got := (Logins{Env: []string{"DOCKER_CONFIG=in-the-project"}}).files(); len(got) > 0 {
		t.Errorf("it would read %q", got)
	}
}
