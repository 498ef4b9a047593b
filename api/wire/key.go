package wire

import "time"

// Role is what a key may do.
type Role string

// The roles.
const (
	// RoleApprover reads cards and answers them.
	RoleApprover Role = "approver"
	// RoleOrchestrator makes workspaces and turns, and sees what they do.
	RoleOrchestrator Role = "orchestrator"
	// RoleViewer sees what happens, and changes nothing.
	RoleViewer Role = "viewer"
	// RoleMetrics reads the metrics, and nothing else.
	RoleMetrics Role = "metrics"
)

// Roles lists them all.
var Roles = []Role{RoleApprover, RoleOrchestrator, RoleViewer, RoleMetrics}

// NewKey asks for a key that can do less than the page key.
type NewKey struct {
	Name     string     `json:"name,omitempty" maxLength:"100" doc:"How the record names it. By default, its role."`
	Role     Role       `json:"role" enum:"approver,orchestrator,viewer,metrics"`
	Projects []string   `json:"projects,omitempty" maxItems:"100" doc:"The only projects that it reaches, as absolute paths. By default, all."`
	Kinds    []CardKind `json:"kinds,omitempty" enum:"command,read,write,network,secret,tool,notice" doc:"The only kinds of card that it sees. By default all, but no notices for an approver."`
	Level    Level      `json:"level,omitempty" enum:"ask,auto-edit,full-auto" doc:"The highest level that an orchestrator may work at. By default, any."`
}

// Key is a key for one of the person's programs.
type Key struct {
	ID string `json:"id"`
	NewKey
	Key       string    `json:"key,omitempty" doc:"Given once, when it is made."`
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}
