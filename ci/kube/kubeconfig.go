package kube

import (
	"cmp"
	"encoding/base64"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// A target is one context of a kubeconfig, with absolute paths. client-go's clientcmd would
// read it too, but linking that adds over a millisecond to every start of koloni.
type target struct {
	cluster   clusterEntry
	user      userEntry
	namespace string
}

type clusterEntry struct {
	Server        string
	ServerName    string  `yaml:"tls-server-name"`
	Insecure      bool    `yaml:"insecure-skip-tls-verify"`
	CAFile        string  `yaml:"certificate-authority"`
	CAData        encoded `yaml:"certificate-authority-data"`
	Proxy         string  `yaml:"proxy-url"`
	NoCompression bool    `yaml:"disable-compression"`
	Extensions    []struct {
		Name      string
		Extension any
	}
}

type userEntry struct {
	Token     string
	TokenFile string  `yaml:"tokenFile"`
	CertFile  string  `yaml:"client-certificate"`
	CertData  encoded `yaml:"client-certificate-data"`
	KeyFile   string  `yaml:"client-key"`
	KeyData   encoded `yaml:"client-key-data"`
	Exec      *plugin
	// koloni has none of these ways to sign in.
	As, Username, Password string
	Provider               *struct{} `yaml:"auth-provider"`
}

type contextEntry struct{ Cluster, User, Namespace string }

// encoded is bytes that are written in base64.
type encoded []byte

func (e *encoded) UnmarshalYAML(node *yaml.Node) (err error) {
	*e, err = base64.StdEncoding.DecodeString(node.Value)
	return err
}

// A named is an entry of any of a kubeconfig's three lists.
type named struct {
	Name    string
	Cluster clusterEntry
	User    userEntry
	Context contextEntry
}

// findTarget reads the person's kubeconfig as kubectl does: of several files, the first to name a thing wins.
func findTarget(context string, host hooks.Runner) (t target, _ error) {
	clusters, users, contexts := map[string]named{}, map[string]named{}, map[string]named{}
	for _, file := range filepath.SplitList(cmp.Or(os.Getenv("KUBECONFIG"), filepath.Join(cmp.Or(os.Getenv("HOME"), "/"), ".kube/config"))) {
		text, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err := checkFiles(host, file); err != nil {
			return t, err
		}
		var config struct {
			Current                   string `yaml:"current-context"`
			Clusters, Users, Contexts []named
		}
		dir, dirErr := filepath.Abs(filepath.Dir(file))
		if err = cmp.Or(err, dirErr, yaml.Unmarshal(text, &config)); err != nil {
			return t, fault.Invalid.Errorf("the kubeconfig %q cannot be read: %w; mend it until kubectl get pods works", file, err)
		}
		context = cmp.Or(context, config.Current)
		if twice := cmp.Or(addNew(clusters, config.Clusters, dir), addNew(users, config.Users, dir), addNew(contexts, config.Contexts, dir)); twice != "" {
			return t, fault.Invalid.Errorf("the kubeconfig %q has two entries named %q; delete one", file, twice)
		}
	}
	if address := os.Getenv("KUBERNETES_SERVICE_HOST"); context == "" && address != "" {
		const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
		namespace, _ := os.ReadFile(account + "namespace") // the token's absence is the one to tell
		server := "https://" + net.JoinHostPort(address, os.Getenv("KUBERNETES_SERVICE_PORT"))
		return target{clusterEntry{Server: server, CAFile: account + "ca.crt"}, userEntry{TokenFile: account + "token"}, cmp.Or(os.Getenv("POD_NAMESPACE"), string(namespace))}, nil
	}
	chosen := contexts[context].Context
	if t = (target{clusters[chosen.Cluster].Cluster, users[chosen.User].User, chosen.Namespace}); t.cluster.Server == "" {
		return t, fault.Invalid.Errorf("no kubeconfig has a cluster for the context %q; set KUBECONFIG, or choose a context with --kube-context", context)
	}
	u := &t.user
	if u.As+u.Username+u.Password != "" || u.Provider != nil {
		return t, fault.Invalid.Errorf("the kubeconfig's user %q has as, auth-provider or a password, which koloni cannot sign in with; use a token, a certificate or a credential plugin", chosen.User)
	} else if u.Token+u.TokenFile+u.CertFile != "" || len(u.CertData) > 0 {
		u.Exec = nil
	}
	return t, checkFiles(host, t.cluster.CAFile, t.user.TokenFile, t.user.CertFile, t.user.KeyFile)
}

// addNew takes relative paths to be in dir. It returns a name that two of the entries have, or "".
func addNew(known map[string]named, entries []named, dir string) (twice string) {
	seen := map[string]bool{}
	for _, e := range entries {
		if seen[e.Name] {
			return e.Name
		}
		seen[e.Name] = true
		paths := []*string{&e.Cluster.CAFile, &e.User.TokenFile, &e.User.CertFile, &e.User.KeyFile}
		if p := e.User.Exec; p != nil && strings.Contains(p.Command, "/") {
			paths = append(paths, &p.Command)
		}
		for _, path := range paths {
			if *path != "" && !filepath.IsAbs(*path) {
				*path = filepath.Join(dir, *path)
			}
		}
		if _, has := known[e.Name]; !has {
			known[e.Name] = e
		}
	}
	return ""
}

// checkFiles keeps the code under test from saying which cluster gets the secrets.
func checkFiles(host hooks.Runner, files ...string) error {
	for _, file := range files {
		if path, err := filepath.Abs(file); file != "" && (err != nil || host.NamesWritable(path)) {
			return fault.Refused.Errorf("the kubeconfig is or uses %q, which is in a project, where agents can write; move that file out", path)
		}
	}
	return nil
}
