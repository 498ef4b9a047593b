package wire

import (
	"fmt"
	"time"
)

// MaxDeliveryBytes is the largest body of a webhook's delivery.
const MaxDeliveryBytes = 1 << 20

// NewTask asks for a task to be run.
type NewTask struct {
	Project string `json:"project" minLength:"1" maxLength:"4096" doc:"The absolute path of the repository's folder."`
	Start   string `json:"start,omitempty" maxLength:"1000" doc:"The commit to work on. By default, HEAD."`
	Task
	Transcript      string `json:"transcript,omitempty" maxLength:"4096" doc:"The absolute path to write the masked transcript to."`
	Patch           string `json:"patch,omitempty" maxLength:"4096" doc:"The same for the patch, unless it holds a secret."`
	Bundle          string `json:"bundle,omitempty" maxLength:"4096" doc:"The same for a bundle of work that passed."`
	PullRequest     bool   `json:"pull_request,omitempty" doc:"Open one for work that passed."`
	PullRequestBase string `json:"pull_request_base,omitempty" maxLength:"1000" doc:"The remote's branch to propose it for. By default, the one that is checked out."`
}

// TriggerKind is what sets a trigger off.
type TriggerKind string

// The kinds of trigger.
const (
	TriggerSchedule TriggerKind = "schedule"
	TriggerPaths    TriggerKind = "paths"
	TriggerWebhook  TriggerKind = "webhook"
)

// Trigger starts a task by itself. Only the person's settings make one.
type Trigger struct {
	Name    string      `json:"name"`
	Project string      `json:"project"`
	Kind    TriggerKind `json:"kind" enum:"schedule,paths,webhook"`
	When    string      `json:"when" doc:"Its schedule, its patterns, or the path of its route."`
	Next    time.Time   `json:"next,omitzero" doc:"When its schedule is next due."`
	Problem string      `json:"problem,omitempty" doc:"Why nothing sets it off at present, and the next step."`
	Running bool        `json:"running"`
	Waiting bool        `json:"waiting" doc:"A run waits behind the one that is running."`
	Last    *TriggerRun `json:"last,omitempty" doc:"The last run that ended."`
}

// TriggerRun is one run of a trigger.
type TriggerRun struct {
	Trigger   string     `json:"trigger"`
	Cause     string     `json:"cause" doc:"What set it off."`
	StartedAt time.Time  `json:"started_at"`
	Folder    string     `json:"folder" doc:"Where its transcript and patch are, until later runs need the room."`
	Report    TaskReport `json:"report"`
}

// Summary says how it ended, in a few words, none of them an agent's.
func (r TriggerRun) Summary() string {
	text := string(r.Report.Outcome)
	if r.Report.Branch != "" {
		text += ", and left " + r.Report.Branch
	} else if r.Report.Outcome == OutcomePassed {
		text += ", and changed nothing"
	}
	if refused := len(r.Report.Refused); refused > 0 {
		text += fmt.Sprintf(" (%d refused)", refused)
	}
	return text
}

// DeliveryStatus is what became of a delivery whose signature was good.
type DeliveryStatus string

// The statuses of a delivery. Only the first starts a run.
const (
	DeliveryAccepted DeliveryStatus = "accepted"
	DeliveryReplayed DeliveryStatus = "replayed"
	DeliveryPing     DeliveryStatus = "ping"
)

// Receipt is the reply to a delivery. It says nothing of the run.
type Receipt struct {
	Status DeliveryStatus `json:"status" enum:"accepted,replayed,ping" doc:"Only accepted starts a run."`
}
