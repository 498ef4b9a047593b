package wire

// NewSession asks for one token for a whole conversation.
type NewSession struct {
	Servers []ToolServer `json:"servers,omitempty" maxItems:"100" doc:"MCP servers to offer besides those of the settings, which win where a name is the same."`
	// Grants last as long as the session, but for secrets, which each turn is lent anew.
	Grants
}

// Session is a client's hold on a workspace. It lasts as long as the request that made it.
type Session struct {
	Workspace string `json:"workspace"`
	Token     string `json:"token" doc:"It acts as the workspace's live turn, and does nothing between turns."`
}

// Standing is where an agent stands.
type Standing struct {
	Workspace Workspace     `json:"workspace" doc:"Its turn is absent between a session's turns."`
	Waiting   []WaitingCard `json:"waiting" nullable:"false" doc:"The first of its cards that wait for an answer, the oldest first."`
}

// WaitingCard is what an agent may know of a card of its own.
type WaitingCard struct {
	ID       string   `json:"id"`
	Kind     CardKind `json:"kind"`
	ActionID string   `json:"action_id"`
	Link     string   `json:"link" doc:"The card on the page. It holds no key."`
}
