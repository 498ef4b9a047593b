// Package clients lists the coding agents that koloni can start.
package clients

import (
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/agents/claude"
	"github.com/koloni-dev/koloni/agents/codex"
	"github.com/koloni-dev/koloni/agents/gemini"
	"github.com/koloni-dev/koloni/agents/opencode"
	"github.com/koloni-dev/koloni/internal/fault"
)

func all() []agents.Client {
	return []agents.Client{claude.Client(), codex.Client(), gemini.Client(), opencode.Client()}
}

// Names are those of their programs.
func Names() (names []string) {
	for _, c := range all() {
		names = append(names, c.Name)
	}
	return names
}

// Find returns the one of this name.
func Find(name string) (agents.Client, error) {
	for _, c := range all() {
		if c.Name == name {
			return c, nil
		}
	}
	return agents.Client{}, fault.Invalid.Errorf("there is no client %.100q; choose from %s", name, strings.Join(Names(), ", "))
}
