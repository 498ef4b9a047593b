package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/internal/fault"
)

type tool struct {
	*sdk.Tool
	act action
}

// traits are what a client is told that a tool may do.
type traits uint8

const (
	reads traits = 1 << iota
	destroys
	repeatable
	reachesOut
)

var ownTools = sync.OnceValue(func() []tool {
	return []tool{
		define("run", destroys|reachesOut, (*server).run,
			"Run a line of bash (of sh, if the image has no bash) in a new container that holds the project. Gives its output, and its exit status unless that is 0. It has no terminal."),
		define("output", reads, (*server).output,
			"Read on in a long result, or get the new output and the state of a background command."),
		define("stop", destroys|repeatable, (*server).stop, "Stop a background command, and give its last output."),
		define("read_file", reads, (*server).readFile, "Read a text file, or some lines of it. To list a folder, use glob or run ls."),
		define("write_file", destroys|repeatable, (*server).writeFile, "Make or replace a file, with the folders above it."),
		define("edit_file", destroys, (*server).editFile, "Replace exact text in a file."),
		define("search", reads, (*server).search, "Find the lines of files that match a regular expression. Gives path:line:text."),
		define("glob", reads, (*server).glob, "Find files by name. Gives their paths, sorted."),
		define("fetch", destroys|reachesOut, (*server).fetch,
			"Make a web request, by default a GET. Gives the reply as readable text, in a frame. A new host takes the person's yes."),
		define("request_secret", 0, (*server).requestSecret,
			"Ask the person for a key or a password. Later commands of this turn get it as a variable. You never see its value."),
		define("request_network", 0, (*server).requestNetwork, "Ask the person to let commands and fetch reach a host."),
	}
})

func define[Arguments any](name string, is traits, do func(*server, context.Context, Arguments) (reply, error), description string) tool {
	schema, err := jsonschema.For[Arguments](nil)
	if err != nil {
		panic(err) // The types are this package's own.
	}
	// Some models' APIs refuse additionalProperties, and a list of types such as ["null", "array"].
	schema.AdditionalProperties = nil
	for _, property := range schema.Properties {
		if len(property.Types) > 0 {
			property.Type, property.Types = property.Types[len(property.Types)-1], nil
		}
	}
	// The SDK may encode it at each call, which is quick only for text.
	encoded, _ := json.Marshal(schema) // A schema that was inferred encodes.
	return tool{
		Tool: &sdk.Tool{Name: name, Description: description, InputSchema: json.RawMessage(encoded), Annotations: &sdk.ToolAnnotations{
			ReadOnlyHint: is&reads != 0, DestructiveHint: new(is&destroys != 0), IdempotentHint: is&repeatable != 0, OpenWorldHint: new(is&reachesOut != 0),
		}},
		act: func(s *server, ctx context.Context, text json.RawMessage) (reply, error) {
			var arguments Arguments
			if err := decode(text, schema, &arguments); err != nil {
				return reply{}, fault.Invalid.Errorf("%w. Nothing was done; %s takes: %s", err, name, strings.Join(schema.PropertyOrder, ", "))
			}
			return do(s, ctx, arguments)
		},
	}
}

// decode takes null for absent, which is how OpenAI's strict mode leaves an argument out. Its errors quote no value.
func decode(text json.RawMessage, schema *jsonschema.Schema, arguments any) error {
	if len(text) == 0 {
		text = []byte("{}")
	}
	var given map[string]json.RawMessage
	if json.Unmarshal(text, &given) != nil {
		return fault.Invalid.Errorf("the arguments are not an object")
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if schema.Properties[name] == nil {
			return fault.Invalid.Errorf("there is no argument %.40q", name)
		}
	}
	for _, name := range schema.Required {
		if value := given[name]; value == nil || string(value) == "null" {
			return fault.Invalid.Errorf("the argument %s is missing", name)
		}
	}
	err := json.Unmarshal(text, arguments)
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		name, _, _ := strings.Cut(wrong.Field, ".")
		return fault.Invalid.Errorf("the argument %s does not fit its type, %s", name, schema.Properties[name].Type)
	}
	return err
}
