package codex

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

const (
	// hookS leaves time to put a turn's work away.
	hookS = 600
	// interruptS is the most that Codex allows there. The launch goes on ending the turn after it.
	interruptS = 3
)

// hooks mark the turns. They are for the file at configPath.
func hooks(setup agents.Setup, configPath string) table {
	// A Stop hook that exits with 2 would send the model back to work, again and again.
	start, end := agents.ShellCommand(setup.StartHook), agents.ShellCommand(setup.EndHook)+" || exit 1"
	trust := table{}
	all := table{"state": trust}
	add := func(event, key, command string, timeout int) {
		handlers := []table{{"type": "command", "command": command, "timeout": timeout, "async": false}}
		all[event] = []table{{"hooks": handlers}}
		trust[configPath+":"+key+":0:0"] = table{"trusted_hash": fingerprint(table{"event_name": key, "hooks": handlers})}
	}
	add("UserPromptSubmit", "user_prompt_submit", start, hookS)
	add("Stop", "stop", end, hookS)
	add("Interrupt", "interrupt", end, interruptS)
	return all
}

// fingerprint is how Codex knows a trusted hook: by its JSON, compact and with sorted keys. It skips any other.
func fingerprint(hook table) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(hook) // It holds only plain values.
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.TrimSuffix(text.String(), "\n"))))
}
