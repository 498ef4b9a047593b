package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

const (
	stateName   = ".claude.json"
	limitsName  = "limits.json"
	keyVariable = "KOLONI_CLAUDE_KEY"
)

func plan(setup agents.Setup) (agents.Plan, error) {
	chosen, err := readArgs(setup.Args)
	if err != nil {
		return agents.Plan{}, err
	}
	o, err := readOwn(setup.Person)
	if err != nil {
		return agents.Plan{}, err
	}
	dir, contextFile, serverFile := setup.Private, filepath.Join(setup.Private, "context.md"), filepath.Join(setup.Private, "koloni.json")
	server := object{"type": "http", "url": setup.URL, "headers": object{"Authorization": "Bearer ${" + agents.TokenVariable + "}"}, "alwaysLoad": true}
	notes, err := carryPrompts(setup.Person, o.dir, dir)
	if err := cmp.Or(
		err,
		os.WriteFile(contextFile, []byte(setup.Context), 0o600),
		os.WriteFile(filepath.Join(dir, statusName), nil, 0o600),
		writeJSON(serverFile, object{"mcpServers": object{agents.ServerName: server}}),
		writeJSON(filepath.Join(dir, "settings.json"), o.carriedSettings()),
		writeJSON(filepath.Join(dir, limitsName), limits(setup)),
		writeJSON(filepath.Join(dir, briefingName), subagentBriefing(setup.Context)),
		writeJSON(filepath.Join(dir, stateName), o.carriedState(setup.Dir)),
	); err != nil {
		return agents.Plan{}, err
	}

	// With "user" as the only source, nothing is loaded from the folder that it starts in, or from one above.
	args := []string{
		"--tools", strings.Join(keptTools, ","), "--mcp-config", serverFile, "--strict-mcp-config", "--no-chrome",
		"--setting-sources", "user", "--settings", filepath.Join(dir, limitsName),
		"--append-system-prompt-file", contextFile, "--system-prompt-snapshot", "off",
	}
	if !chosen.conversation && hasTranscript(dir, setup.Conversation) {
		args = append(args, "--resume", setup.Conversation)
	}
	env := o.carriedEnv().Unproxied().With(
		"CLAUDE_CONFIG_DIR="+dir,
		// The login stays where it is, since a copy's refresh would sign the original out.
		"CLAUDE_SECURESTORAGE_CONFIG_DIR="+cmp.Or(o.env.Get("CLAUDE_SECURESTORAGE_CONFIG_DIR"), o.dir),
		// Its git finds no repository above, and so runs nothing that one's config names.
		"GIT_DIR="+os.DevNull,
		agents.TokenVariable+"="+setup.Token, keyVariable+"="+o.loginKey(),
	).With(limitingVariables...)
	if setup.Headless {
		args, env = append(args, "--print"), env.With("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	}
	if len(chosen.message) == 0 && setup.Message != "" {
		chosen.message = []string{setup.Message}
	}
	if args = append(args, chosen.flags...); len(chosen.message) > 0 {
		args = append(args, "--", strings.Join(chosen.message, " "))
	}
	return agents.Plan{
		Args: args, Env: env, Notes: notes,
		Watch: func(ctx context.Context, turns agents.Turns) { watch(ctx, setup, turns) },
		// A /login in this run may have put an API key there.
		Finish: func() error {
			return errors.Join(os.RemoveAll(filepath.Join(dir, stateName)), os.RemoveAll(filepath.Join(dir, "backups")))
		},
	}, nil
}

// hasTranscript keeps a conversation that was never saved, or has been cleaned up, from failing the start.
func hasTranscript(dir, conversation string) bool {
	found, _ := fs.Glob(os.DirFS(dir), "projects/*/"+conversation+".jsonl")
	return conversation != "" && len(found) > 0
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
