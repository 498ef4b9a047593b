package mcp

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	anyObject        = `{"type":"object","properties":{}}`
	mostPropertyName = 64
)

// usableSchema mends or replaces another server's schema. For one bad one a client rejects the
// whole list, or a model's API every request, and koloni's own tools go with it.
func usableSchema(text json.RawMessage) json.RawMessage {
	var schema map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.UseNumber(); decoder.Decode(&schema) != nil || schema["type"] != "object" || json.Unmarshal(text, new(jsonschema.Schema)) != nil || !hasKnownTypes(schema) {
		return json.RawMessage(anyObject)
	}
	// Models' APIs take no alternatives at the top. The server still checks what it gets.
	properties := map[string]any{}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf", "not", "enum"} {
		branches, _ := schema[keyword].([]any)
		for _, branch := range branches {
			maps.Copy(properties, propertiesOf(branch))
		}
		delete(schema, keyword)
	}
	maps.Copy(properties, propertiesOf(schema))
	for name, property := range properties {
		if name == "" || len(name) > mostPropertyName || strings.ContainsFunc(name, func(r rune) bool { return !isWordRune(r) && r != '.' }) {
			delete(properties, name)
		} else if _, isObject := property.(map[string]any); !isObject {
			properties[name] = map[string]any{}
		}
	}
	listed, _ := schema["required"].([]any)
	var required []string
	for _, item := range listed {
		if name, _ := item.(string); properties[name] != nil && !slices.Contains(required, name) {
			required = append(required, name)
		}
	}
	if delete(schema, "required"); required != nil {
		schema["required"] = required
	}
	schema["properties"] = properties
	text, _ = json.Marshal(schema) // It was read from JSON.
	return text
}

func propertiesOf(schema any) map[string]any {
	object, _ := schema.(map[string]any)
	properties, _ := object["properties"].(map[string]any)
	return properties
}

// hasKnownTypes looks at every depth, but not into the values that a schema gives as data.
func hasKnownTypes(value any) bool {
	switch value := value.(type) {
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !hasKnownTypes(item) })
	case map[string]any:
		for key, inner := range value {
			isData := slices.Contains([]string{"const", "default", "enum", "example", "examples"}, key) || strings.HasPrefix(key, "x-")
			if key == "type" && !isType(inner) || !isData && !hasKnownTypes(inner) {
				return false
			}
		}
	}
	return true
}

func isType(value any) bool {
	switch value := value.(type) {
	case string:
		return slices.Contains([]string{"array", "boolean", "integer", "null", "number", "object", "string"}, value)
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !isType(item) })
	}
	return value != nil // It is the schema of a property that is called type.
}
