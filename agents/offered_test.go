package agents

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestOfferedToolsInEachMakersForm(t *testing.T) {
	for request, want := range map[string][]string{
		`{"tools": [{"name": "Bash", "input_schema": {"properties": {"tools": []}}}, {"type": "web_search_20250305", "name": "web_search"}]}`: {"Bash", "web_search"},
		`{"tools": [{"type": "function", "function": {"name": "koloni_run"}}]}`:                                                               {"koloni_run"},
		`{"tools": [{"type": "web_search"}, {"type": "namespace", "name": "mcp__koloni", "tools": [{"type": "function", "name": "run"}]}]}`:   {"mcp__koloni.run", "web_search"},
		`{"input": [{"type": "additional_tools", "tools": [{"type": "custom", "name": "exec"}]}]}`:                                            {"exec"},
		`{"request": {"tools": [{"functionDeclarations": [{"name": "read_file"}]}, {"googleSearch": {}}]}}`:                                   {"googleSearch", "read_file"},
		`{"messages": [{"content": "tools"}]}`: nil,
	} {
		var decoded any
		if err := json.Unmarshal([]byte(request), &decoded); err != nil {
			t.Fatal(err)
		}
		if got := slices.Sorted(slices.Values(offeredTools(decoded))); !slices.Equal(got, want) {
			t.Errorf("%s offers %q, want %q", request, got, want)
		}
	}
}
