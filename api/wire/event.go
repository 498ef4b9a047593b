package wire

import "time"

// EventType names what happened. It is also the event's name in the stream.
type EventType string

// The types of event.
const (
	EventWorkspaceCreated EventType = "workspace.created"
	EventWorkspaceDeleted EventType = "workspace.deleted"
	EventWorkspaceChanged EventType = "workspace.changed"
	EventTurnStarted      EventType = "turn.started"
	EventTurnEnded        EventType = "turn.ended"
	EventCommandStarted   EventType = "command.started"
	EventCommandOutput    EventType = "command.output"
	EventCommandEnded     EventType = "command.ended"
	EventCardRaised       EventType = "card.raised"
	EventCardEnded        EventType = "card.ended"
	EventApproverFailed   EventType = "approver.failed"
	EventFileAction       EventType = "file.action"
	EventFileHeld         EventType = "file.held"
	// EventRequestEnded is for a fetch, and for a request for a host or a secret.
	EventRequestEnded EventType = "request.ended"
	EventGrantMade    EventType = "grant.made"
	EventGrantRevoked EventType = "grant.revoked"
	// EventSecretCopied says that a secret given by value was left in the project.
	EventSecretCopied EventType = "secret.copied"
	// EventCanaryTripped says that a request would have carried the turn's made-up key out.
	EventCanaryTripped    EventType = "canary.tripped"
	EventWorkspaceMerged  EventType = "workspace.merged"
	EventWorkspaceBlocked EventType = "workspace.blocked"
	// EventWorkTrouble says what went wrong with a workspace's files at the end of a turn.
	EventWorkTrouble EventType = "work.trouble"
	// EventWorkDropped says that a turn's work was deleted, since it held a secret and nobody watched.
	EventWorkDropped EventType = "work.dropped"
	// EventGap says that events after the reader's last one are no longer
	// kept, so it should list the present state again.
	EventGap EventType = "gap"
)

// Event is one entry in the stream of what happens.
type Event struct {
	ID         int64         `json:"id" doc:"Grows with each event, also across restarts."`
	Type       EventType     `json:"type"`
	Time       time.Time     `json:"time"`
	Project    string        `json:"project,omitempty"`
	Workspace  string        `json:"workspace,omitempty"`
	Turn       string        `json:"turn,omitempty"`
	Command    string        `json:"command,omitempty" doc:"The command's id."`
	Card       string        `json:"card,omitempty" doc:"The card's id."`
	CardKind   CardKind      `json:"card_kind,omitempty"`
	CardState  CardState     `json:"card_state,omitempty"`
	Trigger    string        `json:"trigger,omitempty" doc:"The trigger that a notice is about."`
	Stream     string        `json:"stream,omitempty" enum:"stdout,stderr"`
	Text       string        `json:"text,omitempty" doc:"The output, the start of the command line, the held file's path, or why something ended."`
	Status     CommandStatus `json:"status,omitempty"`
	ExitCode   *int          `json:"exit_code,omitempty"`
	Action     ActionKind    `json:"action,omitempty" doc:"The kind of action that has ended."`
	DurationMS float64       `json:"duration_ms,omitempty" doc:"How long it ran."`
}
