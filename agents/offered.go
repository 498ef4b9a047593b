package agents

import (
	"maps"
	"slices"
)

// offeredTools returns the tools that a request to a model names, in the form of any of the makers' APIs.
// One in a namespace is NAMESPACE.NAME, and one that the maker runs itself goes by its type.
func offeredTools(request any) (names []string) {
	switch request := request.(type) {
	case []any:
		for _, part := range request {
			names = append(names, offeredTools(part)...)
		}
	case map[string]any:
		for key, part := range request {
			if key == "tools" {
				names = append(names, toolNames(part)...)
			} else {
				names = append(names, offeredTools(part)...)
			}
		}
	}
	return names
}

func toolNames(list any) (names []string) {
	tools, _ := list.([]any)
	for _, item := range tools {
		tool, _ := item.(map[string]any)
		if function, nested := tool["function"].(map[string]any); nested {
			tool = function
		}
		name, _ := tool["name"].(string)
		kind, _ := tool["type"].(string)
		switch {
		case tool["tools"] != nil:
			for _, inner := range toolNames(tool["tools"]) {
				names = append(names, name+"."+inner)
			}
		case name != "":
			names = append(names, name)
		case kind != "":
			names = append(names, kind)
		default: // Gemini's, which has a key for each kind
			const functions = "functionDeclarations"
			names = append(names, toolNames(tool[functions])...)
			names = append(names, slices.DeleteFunc(slices.Collect(maps.Keys(tool)), func(key string) bool { return key == functions })...)
		}
	}
	return names
}
