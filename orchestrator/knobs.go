package orchestrator

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// Advice names each control as its reader knows it: a flag of koloni run or
// koloni ci, a key of a trigger, or a field of an agent's request.

func (w *workspace) isTriggered() bool { return w.errand != nil && w.errand.request.Triggered }

// grant spells a flag with its value, to follow the word "add".
func (w *workspace) grant(flag, value string) string {
	if w.isTriggered() {
		return fmt.Sprintf("%s = [%q] in the trigger", strings.TrimPrefix(flag, "--"), value)
	}
	return flag + " " + value
}

// limit names the flag, or the key among a trigger's limits.
func (w *workspace) limit(flag, key string) string {
	if w.isTriggered() {
		return "the trigger's limits." + key
	}
	return flag
}

// fromCommandLine is true of a program that koloni run, koloni ci or a trigger was given, and of a line of the settings.
func (c *command) fromCommandLine() bool {
	e := c.turn.workspace.errand
	return c.personal() || e != nil && len(e.request.Program) > 0
}

// knob names a control of the whole workspace as its maker knows it.
func (c *command) knob(flag, field string) string {
	if c.personal() || c.turn.workspace.errand != nil {
		return flag
	}
	return field
}

var pathFlag = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`--(read|write) ("(?:[^"\\]|\\.)*")`) })

// respell changes the flags in a hint about paths. Agents and triggers have fields of the same names.
func (c *command) respell(hint string) string {
	switch {
	case !c.fromCommandLine():
		return pathFlag().ReplaceAllString(hint, `"$1": [$2]`)
	case c.turn.workspace.isTriggered():
		return pathFlag().ReplaceAllString(hint, `$1 = [$2] in the trigger`)
	}
	return hint
}
