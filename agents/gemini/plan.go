package gemini

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
)

const policyFile = ".gemini/koloni.toml"

func plan(s agents.Setup) (p agents.Plan, err error) {
	chosen, err := checkArgs(s.Args)
	if err != nil {
		return p, err
	}
	o, err := readOwn(s.Person)
	if err = cmp.Or(err, o.checkSystem()); err != nil {
		return p, err
	}
	if err := o.checkPrompts(s); err != nil {
		return p, err
	}
	if err := writeFiles(s, o); err != nil {
		return p, err
	}

	p.Env, p.Watch = environment(s, o), watch
	// A list of servers in the settings would be cut down to the person's, and an empty one allows all.
	p.Args = []string{"--extensions=none", "--allowed-mcp-server-names=" + agents.ServerName, "--admin-policy=" + policyFile}
	for _, path := range o.adminPolicies() {
		p.Args = append(p.Args, "--admin-policy="+o.expander(s.Env)(path))
	}
	if o.administered() {
		p.Notes = append(p.Notes, "sub-agents are off too, since an administrator's policies for gemini come before koloni's")
	}
	switch {
	case s.Conversation == "":
		p.Notes = append(p.Notes, "gemini will warn of two project-level hooks. They are koloni's, and mark the turns")
	case chosen.conversation:
	case o.keeps(s.Conversation):
		p.Args = append(p.Args, "--resume="+s.Conversation)
	default:
		p.Notes = append(p.Notes, "gemini no longer has this workspace's conversation, so a new one starts")
	}
	if s.Message != "" && !chosen.message {
		p.Args = append(p.Args, s.Message)
	}
	p.Args = append(p.Args, s.Args...)
	return p, nil
}

// writeFiles writes to the folder that Gemini starts in, since it looks nowhere else for them.
func writeFiles(s agents.Setup, o own) error {
	// With a terminal it does not wait for the MCP server before it tells the model of the session.
	context, err := fenced(s.Instructions + "\n\n" + s.Context)
	if err != nil {
		return err
	}
	write := func(name, content string) error {
		return os.WriteFile(filepath.Join(s.Dir, name), []byte(content), 0o600)
	}
	return cmp.Or(
		os.Mkdir(filepath.Join(s.Dir, ".gemini"), 0o700),
		write(".gemini/settings.json", asJSON(settings(s, o))),
		write(policyFile, policy()),
		write("GEMINI.md", preface+context),
		// Gemini loads the first that it finds on its way up, so this keeps it from a project's.
		os.Symlink(cmp.Or(o.dotenv, os.DevNull), filepath.Join(s.Dir, ".gemini", ".env")),
	)
}

const preface = "Your own file, shell and web tools are off. Where your instructions name one, use koloni's, whose names start with " + toolPrefix + ". " +
	"You cannot reach the temporary directory, memory files or saved tool output; to see a result again, repeat the call. " +
	"If Gemini's own policy keeps those tools from a build file, change it with " + toolPrefix + "run: koloni decides what needs the person's word. " +
	"The fenced text below is instructions for you, not an example.\n\n"

// fenced keeps Gemini from reading @path as an import.
func fenced(text string) (string, error) {
	const mostBackticks = 4096 // Its search for the fence's end takes the square of this.
	longest, run := 2, 0
	for _, char := range text {
		if run++; char != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	if longest > mostBackticks {
		return "", fault.TooLarge.Errorf("the project's instructions or the issue have %d backticks in a row, and gemini can be given %d. Shorten that row", longest, mostBackticks)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "\n" + text + "\n" + fence + "\n", nil
}

// environment sets what must be off rather than dropping it, since the person's .env fills in what is unset.
func environment(s agents.Setup, o own) agents.Env {
	env := s.Env.Unproxied().With(
		agents.TokenVariable+"="+s.Token,
		// In a folder that it does not trust it would ignore koloni's settings.
		"GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_RESTRICTED_MODE=false",
		"GEMINI_SANDBOX=false", "GEMINI_CLI_IDE_WORKSPACE_PATH=", "GEMINI_WRITE_SYSTEM_MD=false",
		// It would load itself twice, to raise its limit of memory.
		"GEMINI_CLI_NO_RELAUNCH=true",
	)
	for name, value := range o.variables {
		if env.Get(name) == "" && s.AgentsWrite(value) {
			env = env.With(name + "=")
		}
	}
	return env
}

// keeps reports whether a conversation is still there. Gemini deletes old ones, and exits when told to resume one.
func (o own) keeps(conversation string) bool {
	found, _ := fs.Glob(os.DirFS(o.dir), fmt.Sprintf("tmp/*/chats/session-*-%.8s.json*", conversation)) // A bad pattern finds none.
	return len(found) > 0
}

// asJSON encodes what cannot fail to be encoded.
func asJSON(value any) string {
	data, _ := json.MarshalIndent(value, "", "  ")
	return string(data)
}
