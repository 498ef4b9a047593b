package orchestrator

// CheckBranchName returns the error for a name that no branch workspace can have.
func CheckBranchName(name string) error { return checkBranchName(name) }

// An Errand is a branch workspace for one turn that nobody watches.
type Errand struct{}
