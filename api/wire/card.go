package wire

import "time"

// CardKind is what a card asks for. A key can be limited to some kinds.
type CardKind string

// The kinds of card.
const (
	CardCommand CardKind = "command"
	CardRead    CardKind = "read"
	CardWrite   CardKind = "write"
	CardNetwork CardKind = "network"
	CardSecret  CardKind = "secret"
	CardTool    CardKind = "tool"
	// CardNotice holds nothing back. Any answer only puts it away.
	CardNotice CardKind = "notice"
)

// CardKinds lists them all.
var CardKinds = []CardKind{CardCommand, CardRead, CardWrite, CardNetwork, CardSecret, CardTool, CardNotice}

// CardState is whether a card still waits, or else how it ended.
type CardState string

// The states of a card. All but the first two are a no.
const (
	CardPending CardState = "pending"
	CardAllowed CardState = "allowed"
	CardDenied  CardState = "denied"
	CardExpired CardState = "expired"
	// CardWithdrawn is for one whose turn or request ended first.
	CardWithdrawn CardState = "withdrawn"
	// CardUnattended is for one that nobody was there to answer.
	CardUnattended CardState = "unattended"
)

// Answer is what an approver says to a card.
type Answer string

// The answers.
const (
	AnswerAllow  Answer = "allow"
	AnswerAlways Answer = "always"
	// AnswerWorkspace grants a host for as long as the workspace lasts.
	AnswerWorkspace Answer = "workspace"
	// AnswerBranches lets the project's branch workspaces run at full-auto, and delete files.
	AnswerBranches Answer = "branches"
	AnswerDeny     Answer = "deny"
)

// Card is a question that waits for an approver. In all its text, control,
// invisible and direction-changing characters are written as escapes.
type Card struct {
	ID        string    `json:"id"`
	Kind      CardKind  `json:"kind" enum:"command,read,write,network,secret,tool,notice"`
	State     CardState `json:"state" enum:"pending,allowed,denied,expired,withdrawn,unattended"`
	Project   string    `json:"project"`
	Workspace string    `json:"workspace"`
	Turn      string    `json:"turn"`
	ActionID  string    `json:"action_id" doc:"The id of the command or file action that waits."`
	Action
	Reasons []Reason `json:"reasons" nullable:"false" doc:"Why it asks, the gravest first."`
	// Ordinary is the only kind of card that a model may allow.
	Ordinary   bool      `json:"ordinary" doc:"It is a command that asks only because of the level."`
	NeedsValue bool      `json:"needs_value,omitempty" doc:"A yes must come with the secret's value."`
	Opens      Opens     `json:"opens,omitzero"`
	Offers     []Offer   `json:"offers,omitempty" doc:"The answers that last. One that is not offered counts as allow."`
	Trial      *Trial    `json:"trial,omitempty" doc:"For a command, once an approver has opened the card."`
	CreatedAt  time.Time `json:"created_at"`
	ExpiresAt  time.Time `json:"expires_at"`

	Answer     Answer    `json:"answer,omitempty" enum:"allow,always,workspace,branches,deny"`
	AnsweredBy string    `json:"answered_by,omitempty" doc:"person, hook, phone, classifier, or key: and a key's name."`
	Message    string    `json:"message,omitempty" doc:"The approver's words for the agent, or why the card ended unanswered."`
	Rule       string    `json:"rule,omitempty" doc:"The id of the rule or grant that the answer made."`
	EndedAt    time.Time `json:"ended_at,omitzero"`
}

// Opens are the paths that a yes opens, for that one command.
type Opens struct {
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
}

// Offer is an answer that makes a rule, or a grant that outlasts the turn.
type Offer struct {
	Answer  Answer    `json:"answer" enum:"always,workspace,branches"`
	Scope   RuleScope `json:"scope" enum:"program,line,branches,host"`
	Pattern string    `json:"pattern,omitempty" doc:"The program and subcommand, or the host."`
	Label   string    `json:"label" doc:"What it does, in words for a person."`
}

// CardDecision answers a card.
type CardDecision struct {
	Answer  Answer `json:"answer" enum:"allow,always,workspace,branches,deny"`
	Message string `json:"message,omitempty" maxLength:"4000" doc:"Words for the agent."`
	Value   string `json:"value,omitempty" doc:"The secret that a card asks for. It is never stored or shown."`
}

// CardQuery picks cards from the record, newest first. An empty field matches every card.
type CardQuery struct {
	State     CardState `query:"state" enum:"pending,allowed,denied,expired,withdrawn,unattended"`
	Project   string    `query:"project" doc:"The absolute path of the project's folder."`
	Workspace string    `query:"workspace"`
	Turn      string    `query:"turn"`
	Cursor    string    `query:"cursor" doc:"The next field of the page before."`
	Limit     int       `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

// TrialState is how far a trial run has come.
type TrialState string

// The states of a trial run.
const (
	TrialRunning TrialState = "running"
	TrialDone    TrialState = "done"
	// TrialCutShort is for a command that may do more: its time was up, or it lacked what its card opens.
	TrialCutShort    TrialState = "cut_short"
	TrialUnavailable TrialState = "unavailable"
)

// Trial is what a command did to a throwaway copy of its workspace. Paths in
// the project are relative, and a folder's ends with a slash.
type Trial struct {
	State    TrialState `json:"state" enum:"running,done,cut_short,unavailable"`
	Note     string     `json:"note" doc:"That it is a guide and not a promise, or why there is none."`
	ExitCode *int       `json:"exit_code,omitempty"`
	Created  Paths      `json:"created"`
	Changed  Paths      `json:"changed"`
	Deleted  Paths      `json:"deleted"`
}

// Paths are the first of a long list.
type Paths struct {
	Count int      `json:"count"`
	First []string `json:"first,omitempty"`
}
