package wire

import "slices"

// ActionKind names what an agent asks to do.
type ActionKind string

// The kinds of action.
const (
	ActionCommand ActionKind = "command"
	ActionRead    ActionKind = "read"
	ActionWrite   ActionKind = "write"
	ActionEdit    ActionKind = "edit"
	ActionGlob    ActionKind = "glob"
	ActionSearch  ActionKind = "search"
	ActionList    ActionKind = "list"
	ActionFetch   ActionKind = "fetch"
	// ActionNetwork is a request for a host: the agent's own, or that of a connection that waits.
	ActionNetwork ActionKind = "network"
	ActionSecret  ActionKind = "secret"
	// ActionTool is a call of another MCP server's tool.
	ActionTool ActionKind = "tool"
	// ActionNotice is not asked for: the agent was given text that seems to order it about, or a trigger has news.
	ActionNotice ActionKind = "notice"
)

// Action is what an agent asks to do, as cards and hooks show it.
type Action struct {
	Action     ActionKind `json:"action" enum:"command,read,write,edit,glob,search,list,fetch,network,secret,tool,notice"`
	Command    string     `json:"command,omitempty"`
	Cwd        string     `json:"cwd,omitempty"`
	Stdin      string     `json:"stdin,omitempty"`
	Background bool       `json:"background,omitempty"`
	Variables  []string   `json:"variables,omitempty" doc:"The names of the variables that earlier commands have changed."`
	Path       string     `json:"path,omitempty" doc:"A file action's path, without links: relative if it is in the project."`
	Pattern    string     `json:"pattern,omitempty" doc:"What a search or glob looks for."`
	Diff       string     `json:"diff,omitempty" doc:"What a write or edit changes, as a unified diff."`

	Host    string `json:"host,omitempty" doc:"The host to reach, or the one that a secret is for."`
	Port    int    `json:"port,omitempty" doc:"With none, 80 and 443."`
	Send    bool   `json:"send,omitempty" doc:"It asks to send, not only to fetch."`
	Tunnel  bool   `json:"tunnel,omitempty" doc:"It asks for connections that koloni cannot look into."`
	Request string `json:"request,omitempty" doc:"The method and URL of a web request."`
	Name    string `json:"name,omitempty" doc:"The variable of a secret that is asked for, or that a request carries."`
	Reason  string `json:"reason,omitempty" doc:"Why it is needed, in the agent's words."`

	Server    string `json:"server,omitempty" doc:"The MCP server that is called."`
	Tool      string `json:"tool,omitempty"`
	Arguments string `json:"arguments,omitempty" doc:"The tool's, as indented JSON."`

	Source  string `json:"source,omitempty" doc:"Where a notice's text came from, or what a trigger did."`
	Passage string `json:"passage,omitempty" doc:"The part of it that seems to give orders."`
	Trigger string `json:"trigger,omitempty" doc:"The trigger that a notice is about. Such a notice has no workspace."`
	Report  string `json:"report,omitempty" doc:"Its run's report, with what was refused, or why it is not armed."`
}

// Rewritten returns the Action with all its text passed through text, or through line where it should be one line.
func (a Action) Rewritten(text, line func(string) string) Action {
	a.Command, a.Stdin, a.Diff, a.Reason = text(a.Command), text(a.Stdin), text(a.Diff), text(a.Reason)
	a.Cwd, a.Path, a.Pattern = line(a.Cwd), line(a.Path), line(a.Pattern)
	a.Host, a.Request, a.Name = line(a.Host), line(a.Request), line(a.Name)
	a.Server, a.Tool, a.Arguments = line(a.Server), line(a.Tool), text(a.Arguments)
	a.Source, a.Passage, a.Trigger, a.Report = line(a.Source), text(a.Passage), line(a.Trigger), text(a.Report)
	a.Variables = slices.Clone(a.Variables)
	for i, name := range a.Variables {
		a.Variables[i] = line(name)
	}
	return a
}

// Reason says why an action asks or is refused.
type Reason struct {
	Rule    string `json:"rule" doc:"The name of the rule that applies, such as harmful or deny-rule."`
	Matched string `json:"matched,omitempty" doc:"The part of the command, or the path, that it applies to."`
	Why     string `json:"why"`
	Next    string `json:"next,omitempty" doc:"In a refusal, what to do next."`
}

// String puts the reason in one sentence or two.
func (r Reason) String() string {
	text := r.Why + " (rule: " + r.Rule + ")"
	if r.Matched != "" {
		text = "`" + r.Matched + "`: " + text
	}
	if r.Next != "" {
		text += ". " + r.Next
	}
	return text
}

// Permission is how an action came to run, or not to.
type Permission struct {
	AllowedBy string  `json:"allowed_by,omitempty" doc:"What let it run: read-only, level, person, or the id of a rule or a card."`
	Card      string  `json:"card,omitempty" doc:"The id of the card that it raised."`
	Refusal   *Reason `json:"refusal,omitempty"`
}

// Decision is what the pipeline makes of an action before anybody is asked.
type Decision string

// The decisions.
const (
	DecisionRun  Decision = "run"
	DecisionAsk  Decision = "ask"
	DecisionDeny Decision = "deny"
)

// NewExplanation asks what would happen to an agent's shell line.
type NewExplanation struct {
	Project string `json:"project" minLength:"1" maxLength:"4096"`
	Command string `json:"command"`
	Cwd     string `json:"cwd,omitempty" maxLength:"4096" doc:"Absolute, or relative to the project."`
	Level   Level  `json:"level,omitempty" enum:"ask,auto-edit,full-auto" doc:"By default, the one in the settings."`
	InPlace bool   `json:"in_place,omitempty" doc:"Judge it for a workspace in place, and not for a branch."`
}

// Explanation is what would happen to a shell line, and why.
type Explanation struct {
	Decision        Decision `json:"decision" enum:"run,ask,deny"`
	ReadOnly        bool     `json:"read_only"`
	RuleEligible    bool     `json:"rule_eligible"`
	Harmful         bool     `json:"harmful"`
	NamesSecretFile bool     `json:"names_secret_file"`
	Reasons         []string `json:"reasons" nullable:"false"`
	Level           Level    `json:"level"`
	Opens           Opens    `json:"opens,omitzero"`
	Offers          []Offer  `json:"offers,omitempty" doc:"What its card would offer."`
}

// HookPhase says when a hook runs.
type HookPhase string

// The phases.
const (
	HookPre  HookPhase = "pre"
	HookPost HookPhase = "post"
)

// HookInput is what a hook reads on standard input.
type HookInput struct {
	Phase     HookPhase `json:"phase"`
	Project   string    `json:"project"`
	Workspace string    `json:"workspace"`
	Turn      string    `json:"turn"`
	Level     Level     `json:"level"`
	// Personal marks the person's own koloni run.
	Personal bool `json:"personal,omitempty"`
	Action
	// Result is set after the action. It holds no file's content.
	Result *Command `json:"result,omitempty"`
}
