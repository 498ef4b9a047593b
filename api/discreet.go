package api

import (
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// holdsSecrets is true of the operations whose body may have a secret's value.
// After a slip in quoting, any part of such a body may be a part of the value:
// a field's name, or the character at which a parser stopped.
func holdsSecrets(operationID string) bool {
	switch operationID {
	case "decide-card", "create-workspace", "start-turn", "open-session", "run", "run-task", "open-pull-request", "read-issue", "pair-browser":
		return true
	}
	return false
}

// schemasKey is where such an operation's metadata has the API's huma.Registry.
const schemasKey = "schemas"

// discreetly returns the causes of a refused request in the schema's words
// alone, if the operation holds secrets.
func discreetly(op *huma.Operation, causes []error) []error {
	schemas, ok := op.Metadata[schemasKey].(huma.Registry)
	if !ok {
		return causes
	}
	safe := make([]error, len(causes))
	for i, cause := range causes {
		detail, ok := cause.(*huma.ErrorDetail) //nolint:errorlint // A wrapper's text is not known to be safe.
		if !ok {
			detail = &huma.ErrorDetail{Location: "body", Value: ""}
		}
		// A parser's complaint comes with the body's text. The others are worded by the schema.
		if _, unparsed := detail.Value.(string); unparsed && detail.Location == "body" {
			detail = &huma.ErrorDetail{Location: "body", Message: "expected one JSON object, with strings quoted and escaped"}
		} else if path, inBody := strings.CutPrefix(detail.Location, "body."); inBody {
			body := op.RequestBody.Content["application/json"].Schema
			detail = &huma.ErrorDetail{Location: "body" + knownStart(path, body, schemas), Message: detail.Message}
		}
		safe[i] = detail
	}
	return safe
}

// knownStart returns as much of a path such as secrets[0].name as the schema has names for.
func knownStart(path string, schema *huma.Schema, schemas huma.Registry) (known string) {
	for step := range strings.SplitSeq(path, ".") {
		if schema.Items != nil {
			schema = schema.Items
		}
		if schema.Ref != "" {
			schema = schemas.SchemaFromRef(schema.Ref)
		}
		name, _, _ := strings.Cut(step, "[")
		if schema = schema.Properties[name]; schema == nil {
			break
		}
		known += "." + name
	}
	return known
}
