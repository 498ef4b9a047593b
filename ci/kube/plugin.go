package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/oauth2"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
	"github.com/koloni-dev/koloni/orchestrator/output"
)

// A plugin is a kubeconfig's program that prints a token.
type plugin struct {
	APIVersion string `yaml:"apiVersion"`
	Command    string
	Args       []string
	Env        []struct{ Name, Value string }

	// These are confine's.
	dir string
	env []string
}

// confine has it run as a hook does: from a safe place, with a safe PATH, and in an empty folder.
func (p *plugin) confine(host hooks.Runner, cluster clusterEntry) error {
	path, searchPath, err := host.Find(p.Command, p.Args...)
	if err != nil {
		return fault.Refused.Errorf("the kubeconfig's credential plugin cannot be run: %w", err)
	}
	info, err := json.Marshal(object{"apiVersion": p.APIVersion, "kind": "ExecCredential", "spec": object{
		"interactive": false, "cluster": object{"server": cluster.Server, "certificate-authority-data": []byte(cluster.CAData)},
	}})
	p.Command, p.dir, p.env = path, host.Dir, append(os.Environ(), "PATH="+searchPath, "KUBERNETES_EXEC_INFO="+string(info))
	for _, variable := range p.Env {
		if host.NamesWritable(variable.Value) {
			return fault.Refused.Errorf("the kubeconfig gives its credential plugin a %s that names a project, where agents can write; move that file out", variable.Name)
		}
		p.env = append(p.env, variable.Name+"="+variable.Value)
	}
	return err
}

// Token implements oauth2.TokenSource.
func (p *plugin) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTime)
	defer cancel()
	stderr := output.NewBuffer(0, 1<<10)
	cmd := exec.CommandContext(ctx, p.Command, p.Args...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = p.dir, p.env, stderr, time.Second
	printed, err := cmd.Output()
	if said, _, _ := stderr.Text(); err != nil {
		return nil, fmt.Errorf("getting credentials from %s: %w: %s", p.Command, err, said)
	}
	var credential struct {
		Status struct {
			Token               string
			ExpirationTimestamp time.Time
		}
	}
	if json.Unmarshal(printed, &credential) != nil || credential.Status.Token == "" {
		return nil, fmt.Errorf("getting credentials from %s: it printed no token, and koloni takes no certificate from a plugin", p.Command)
	}
	token := &oauth2.Token{AccessToken: credential.Status.Token, Expiry: credential.Status.ExpirationTimestamp}
	if token.Expiry.IsZero() {
		token.Expiry = time.Now().Add(time.Hour)
	}
	return token, nil
}
