package opencode

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/api/wire"
)

// A server is an entry of mcp.
type server struct {
	Command              []string
	Cwd, URL             string
	Environment, Headers map[string]string
	// OAuth is false, or else says how to sign in.
	OAuth any
}

func servers(person agents.Person) (offered []wire.ToolServer, notes []string, err error) {
	o, err := readOwn(person)
	if err != nil {
		return nil, nil, err
	}
	all, _ := o.settings["mcp"].(object)
	if newer, _ := all["servers"].(object); newer != nil && newer["type"] == nil {
		delete(all, "servers")
		merge(all, newer)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		entry, _ := all[name].(object)
		if name == agents.ServerName || entry["type"] == nil || entry["enabled"] == false || entry["disabled"] == true {
			continue
		}
		if s, err := o.readServer(name, entry); err != nil {
			notes = append(notes, agents.NotOffered(name, err.Error()))
		} else {
			offered = append(offered, wire.ToolServer{Name: name, Command: s.Command, Env: s.Environment, URL: s.URL, Headers: s.Headers})
		}
	}
	return offered, notes, nil
}

// readServer fails if koloni cannot offer the server as opencode would.
func (o own) readServer(name string, entry object) (s server, err error) {
	if err := cmp.Or(o.fillIn(entry), json.Unmarshal([]byte(asJSON(entry)), &s)); err != nil {
		return s, err
	}
	switch _, signsIn := s.OAuth.(object); {
	case (len(s.Command) == 0) == (s.URL == ""):
		err = errors.New("it needs either a command or an address")
	case signsIn:
		err = errors.New("it signs in through opencode")
	case s.Cwd != "":
		err = errors.New("it starts in a folder of the host's")
	case o.restricts(name):
		err = errors.New("you turn some of its tools off")
	}
	return s, err
}

// restricts reports whether the person denies tools of a server, whose names are SERVER_TOOL.
func (o own) restricts(server string) bool {
	for _, key := range []string{"tools", "permission"} {
		rules, _ := o.settings[key].(object)
		for pattern, rule := range rules {
			if (rule == false || rule == "deny") && (strings.HasPrefix(pattern, server+"_") || pattern == server+"*") {
				return true
			}
		}
	}
	return false
}
