// Package hooks runs the person's own programs on the host, with JSON in and
// out. It never runs one that an agent could have written.
package hooks

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const preHookRule = "pre-hook"

// A Runner runs hooks. It is safe for concurrent use.
type Runner struct {
	// Dir is an empty folder of koloni's own, in which hooks start.
	Dir string
	// AgentsWrite reports whether a path lies in a project, a workspace or a
	// writable grant. The path is absolute, and no folder in it is a link.
	AgentsWrite func(path string) bool
}

// Pre runs the hooks for an action in order, until one refuses or fails.
// Otherwise, ask is the first that wants a card.
func (r Runner) Pre(ctx context.Context, programs []config.Program, input wire.HookInput) (refusal, ask *wire.Reason) {
	input.Phase = wire.HookPre
	for _, program := range programs {
		if !runsFor(program, input.Action.Action) {
			continue
		}
		reason := &wire.Reason{Rule: preHookRule, Why: "the pre-hook " + Name(program)}
		reply, err := r.Run(ctx, program, input, "decision", "reason")
		switch decision := reply["decision"]; {
		case err != nil: // refused below
		case len(reply) == 0, decision == "pass", decision == "allow":
			continue
		case decision == "ask":
			if ask == nil {
				reason.Why += " asks" + because(reply["reason"])
				ask = reason
			}
			continue
		case decision == "deny":
			reason.Why += " refuses it" + because(reply["reason"])
			reason.Next = "Do it another way, or ask the person, whose hook this is"
			return reason, nil
		default:
			err = fmt.Errorf("its decision is %.40q, and must be pass, allow, ask or deny", decision)
		}
		reason.Why += " failed: " + err.Error()
		reason.Next = "Ask the person to mend the hook, or to take it out of hooks.pre in the settings"
		return reason, nil
	}
	return nil, ask
}

// Post runs the hooks for an action in order, and returns their messages and failures.
func (r Runner) Post(ctx context.Context, programs []config.Program, input wire.HookInput) (notes []string) {
	input.Phase = wire.HookPost
	for _, program := range programs {
		if !runsFor(program, input.Action.Action) {
			continue
		}
		reply, err := r.Run(ctx, program, input, "message")
		if err != nil {
			notes = append(notes, fmt.Sprintf("the post-hook %s failed, which changes nothing: %v", Name(program), err))
		} else if message := reply["message"]; message != "" {
			notes = append(notes, fmt.Sprintf("the post-hook %s says: %s", Name(program), visible.Text(message)))
		}
	}
	return notes
}

// Name is a program's base name, and that of its script. Agents see it, so it
// leaves out other arguments, which may hold a token.
func Name(program config.Program) string {
	var name string
	for i, word := range program.Command {
		if i == 0 {
			name = filepath.Base(word)
		} else if i == 1 && filepath.IsAbs(word) {
			name += " " + filepath.Base(word)
		}
	}
	return fmt.Sprintf("%q", name)
}

func runsFor(program config.Program, action wire.ActionKind) bool {
	return len(program.Actions) == 0 || slices.Contains(program.Actions, action)
}

func because(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + visible.Text(reason)
}
