// Package wire holds the requests and replies of koloni's HTTP API. The
// OpenAPI document is made from these types and their tags.
package wire

// Limits on what a request may carry.
const (
	MaxRequestBytes = 16 << 20
	MaxCommandBytes = 1 << 20
	MaxPageItems    = 1000
)

// Page is one part of a list.
type Page[T any] struct {
	Items []T    `json:"items" nullable:"false"`
	Next  string `json:"next,omitempty" doc:"Pass as the cursor parameter to get the next page. Absent on the last."`
}

// Status describes a running controller.
type Status struct {
	Version    string      `json:"version"`
	PID        int         `json:"pid"`
	URL        string      `json:"url"`
	UptimeS    float64     `json:"uptime_s"`
	Engine     string      `json:"engine"`
	Workspaces []Workspace `json:"workspaces" nullable:"false" doc:"Those with a live turn or a running command."`
	Running    []Command   `json:"running" nullable:"false" doc:"Without their output."`
	Load       Load        `json:"load"`
}

// Load is how much of its capacity a controller uses.
type Load struct {
	Running int   `json:"running" doc:"Actions that have a place."`
	Queued  int   `json:"queued" doc:"Actions that wait for one."`
	Refused int64 `json:"refused" doc:"Actions that found the queue full, since the start."`
}

// CheckResult is how one of the doctor's checks came out.
type CheckResult string

// The results of a check.
const (
	CheckOK      CheckResult = "ok"
	CheckWarning CheckResult = "warning" // koloni works, with less than its best
	CheckFailed  CheckResult = "failed"  // no command can run
)

// Check is one line of the doctor's report.
type Check struct {
	Name   string      `json:"name"`
	Result CheckResult `json:"result" enum:"ok,warning,failed"`
	Detail string      `json:"detail"`
	Cure   string      `json:"cure,omitempty" doc:"The exact steps that mend it."`
}

// Report is what works on this machine, and how to mend the rest.
type Report struct {
	OK     bool    `json:"ok" doc:"No check failed."`
	Checks []Check `json:"checks" nullable:"false"`
}
