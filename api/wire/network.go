package wire

import "time"

// Access is what a network grant allows.
type Access string

// The kinds of access. Of the first three, each includes those before it.
const (
	// AccessFetch is GET and HEAD without a body, and what git clone and package managers need.
	AccessFetch Access = "fetch"
	// AccessSend is any HTTP request, and on ports other than 80 and 443 any protocol.
	AccessSend Access = "send"
	// AccessTunnel passes TLS through unopened.
	AccessTunnel  Access = "tunnel"
	AccessService Access = "service"
	AccessPublish Access = "publish"
)

// Presets are the names that stand for a package manager's hosts.
var Presets = []string{"@go", "@npm", "@pip", "@cargo"}

// Lifetime is how long a network grant lasts.
type Lifetime string

// The lifetimes.
const (
	LifetimeTurn      Lifetime = "turn"
	LifetimeSession   Lifetime = "session"
	LifetimeWorkspace Lifetime = "workspace"
	LifetimeAlways    Lifetime = "always"
)

// NewNetworkGrant asks for a grant. It lasts for the turn or the workspace that
// it names, and with neither for all agents in the project.
type NewNetworkGrant struct {
	Project   string `json:"project,omitempty" maxLength:"4096" doc:"Needed only with no workspace or turn."`
	Workspace string `json:"workspace,omitempty" maxLength:"200"`
	Turn      string `json:"turn,omitempty" maxLength:"200"`
	Access    Access `json:"access" enum:"fetch,send,tunnel,service,publish"`
	Target    string `json:"target" minLength:"1" maxLength:"600" doc:"As the flag takes it: HOST[:PORT], a preset, NAME:PORT=ADDRESS:PORT, or a port to publish."`
}

// NetworkGrant is one way in or out of a workspace.
type NetworkGrant struct {
	ID string `json:"id,omitempty" doc:"Absent for a grant from the settings."`
	NewNetworkGrant
	Lifetime  Lifetime  `json:"lifetime" enum:"turn,session,workspace,always"`
	Source    string    `json:"source" doc:"settings, or who made it."`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

// NetworkRequest asks ahead for a host.
type NetworkRequest struct {
	Host   string `json:"host" minLength:"1" maxLength:"300" doc:"A name, *.domain, an address, a preset such as @npm, or localhost for a service on the person's machine."`
	Port   int    `json:"port,omitempty" minimum:"0" maximum:"65535" doc:"By default, 80 and 443."`
	Send   bool   `json:"send,omitempty" doc:"Also send to it, not only fetch."`
	Tunnel bool   `json:"tunnel,omitempty" doc:"Pass TLS through unopened, for a client that pins certificates or has one of its own."`
	Reason string `json:"reason,omitempty" maxLength:"2000"`
}

// Granted is what came of a request for a host or a secret.
type Granted struct {
	ID      string `json:"id"`
	Granted bool   `json:"granted"`
	Reason  string `json:"reason,omitempty" doc:"Why it was refused and the next step, or how to use what was given."`
	Permission
}

// MaxFetchBytes is the most of a body that a fetch gives.
const MaxFetchBytes = 32 << 20

// NewFetch asks the controller for a web request.
type NewFetch struct {
	URL      string            `json:"url" minLength:"1" maxLength:"16384"`
	Method   string            `json:"method,omitempty" enum:"GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS"`
	Headers  map[string]string `json:"headers,omitempty" maxProperties:"100"`
	Body     string            `json:"body,omitempty"`
	MaxBytes int64             `json:"max_bytes,omitempty" minimum:"0" maximum:"33554432" doc:"The most of the body to give. By default, the limit on a command's output."`
	TimeoutS float64           `json:"timeout_s,omitempty" minimum:"0" maximum:"600" doc:"By default 30. Waiting for a card does not count."`
}

// Fetched is what came of a web request.
type Fetched struct {
	ID     string        `json:"id"`
	Status CommandStatus `json:"status" enum:"done,refused,timed_out"`
	Reason string        `json:"reason,omitempty" doc:"Why there is no result and the next step, or an approver's or a hook's words."`
	Permission
	Result *WebReply `json:"result,omitempty" doc:"Absent unless a server answered."`
}

// WebReply is a server's answer.
type WebReply struct {
	URL       string            `json:"url" doc:"The last one, after redirects."`
	Status    int               `json:"status"`
	Headers   map[string]string `json:"headers"`
	Body      string            `json:"body"`
	Encoding  string            `json:"encoding,omitempty" enum:"base64" doc:"Set if the body is not UTF-8 text."`
	Truncated bool              `json:"truncated,omitempty"`
	Framed    string            `json:"framed,omitempty" doc:"What to give a model: the body as readable text, in a frame. Absent if it is not text."`
}
