package orchestrator

import (
	"fmt"
	"strings"
)

// Writing a protected path can stop the commands that run beside it. The agent
// should hear of that at once, and not when it next calls its server.

// commandsIn lists those that are running in a project, and can write.
func (o *Orchestrator) commandsIn(project string) (commands []*action) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, a := range o.running {
		a.mu.Lock()
		if a.info.Project == project && a.process != nil && !a.verdict.ReadOnly {
			commands = append(commands, a)
		}
		a.mu.Unlock()
	}
	return commands
}

func (a *action) explainStopped() string {
	var ids []string
	for _, other := range a.beside {
		if other.info.Workspace == a.info.Workspace && other.process.StoppedForSafety() {
			ids = append(ids, other.info.ID)
		}
	}
	if len(ids) == 0 {
		return ""
	}
	return fmt.Sprintf("koloni stopped %.200s, which could have changed the protected path too; start it again if you need it", strings.Join(ids, ", "))
}
