package web

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/koloni-dev/koloni/api/wire"
)

var update = flag.Bool("update", false, "write wire.d.ts afresh")

// The page's types come from the same schemas as the OpenAPI document does.
func TestWireTypesAreCurrent(t *testing.T) {
	schemas := huma.NewMapRegistry("#/", huma.DefaultSchemaNamer)
	for _, used := range []any{
		wire.Card{}, wire.CardDecision{}, wire.HeldFile{}, wire.HeldDecision{}, wire.Event{}, wire.Problem{},
		wire.Workspace{}, wire.Turn{}, wire.Diff{}, wire.NewPullRequest{}, wire.PullRequest{}, wire.Update{}, wire.Undone{},
		wire.NetworkGrant{}, wire.NewNetworkGrant{}, wire.Rule{}, wire.NewRule{}, wire.Place{}, wire.Report{},
		wire.NewPairing{}, wire.Pairing{}, wire.Challenge{}, wire.SignIn{}, wire.BrowserKey{},
	} {
		schemas.Schema(reflect.TypeOf(used), true, "")
	}

	var text strings.Builder
	text.WriteString("// Code generated from api/wire by: go test ./api/web -update. DO NOT EDIT.\n\ndeclare namespace wire {\n")
	for _, name := range slices.Sorted(maps.Keys(schemas.Map())) {
		schema := schemas.Map()[name]
		fmt.Fprintf(&text, "  interface %s {\n", name)
		for _, field := range slices.Sorted(maps.Keys(schema.Properties)) {
			mark := "?"
			if slices.Contains(schema.Required, field) {
				mark = ""
			}
			fmt.Fprintf(&text, "    %s%s: %s;\n", field, mark, typeScript(schema.Properties[field]))
		}
		text.WriteString("  }\n")
	}
	text.WriteString("}\n")

	if *update {
		if err := os.WriteFile("wire.d.ts", []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if saved, err := os.ReadFile("wire.d.ts"); string(saved) != text.String() {
		t.Errorf("wire.d.ts is stale (%v). Run: go test ./api/web -update && tsc -p api/web", err)
	}
}

func typeScript(s *huma.Schema) string {
	var choices []string
	switch {
	case s.Ref != "":
		choices = []string{path.Base(s.Ref)}
	case len(s.Enum) > 0:
		for _, value := range s.Enum {
			choices = append(choices, fmt.Sprintf("'%s'", value))
		}
	case s.Type == huma.TypeArray:
		choices = []string{"Array<" + typeScript(s.Items) + ">"}
	case s.Type == huma.TypeInteger:
		choices = []string{huma.TypeNumber}
	default:
		choices = []string{s.Type}
	}
	if s.Nullable {
		choices = append(choices, "null")
	}
	return strings.Join(choices, " | ")
}
