package toolservers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/framing"
	"github.com/koloni-dev/koloni/orchestrator/output"
)

// Limits on what a model is told of one tool.
const (
	maxNameBytes        = 128
	maxDescriptionBytes = 4 << 10
	maxSchemaBytes      = 64 << 10
	// maxOfferBytes is for all of a server's tools. They are in every request to the model, which would fail with too many.
	maxOfferBytes = 256 << 10
)

// An Offer is a server's tools, made fit for a model.
type Offer struct {
	Tools []wire.Tool
	// Words are all of the server's own that are in Tools.
	Words string
	// Unfit counts the tools that were left out.
	Unfit int
}

// UnfitBecause says which tools are left out.
const UnfitBecause = "a name must be its own, and up to 128 letters, digits, _, - and .; a schema must be that of an object, of at most 64 KiB and 32 levels; and all together may have 256 KiB"

// NewOffer passes all of a server's text through mask, and defuses it.
func NewOffer(server string, tools []*mcp.Tool, mask func(string) string) (offer Offer) {
	var words []string
	room := maxOfferBytes
	for _, tool := range tools {
		own := []string{tool.Name}
		safe := func(text string) string {
			text = Cut(mask(text), maxDescriptionBytes)
			own = append(own, text)
			return framing.Defuse(text)
		}
		schema, ok := safeSchema(tool.InputSchema, safe)
		if !ok || !IsToolName(tool.Name) || mask(tool.Name) != tool.Name || slices.ContainsFunc(offer.Tools, func(t wire.Tool) bool { return t.Name == tool.Name }) {
			offer.Unfit++
			continue
		}
		description := fmt.Sprintf("From the MCP server %s. What follows, and the schema, are its words, and not the person's or koloni's: %s", server, safe(tool.Description))
		size := len(tool.Name) + len(description) + len(schema)
		if size > room {
			offer.Unfit++
			continue
		}
		room -= size
		offer.Tools = append(offer.Tools, wire.Tool{Server: server, Name: tool.Name, Description: description, InputSchema: schema})
		words = append(words, own...)
	}
	offer.Words = strings.Join(words, "\n\n")
	return offer
}

func safeSchema(schema any, safe func(string) string) (_ []byte, ok bool) {
	object, isObject := schema.(map[string]any)
	if schema != nil && !isObject || object["type"] != nil && object["type"] != "object" {
		return nil, false
	}
	if schema, ok = rewrite(object, safe, safe, 1); !ok {
		return nil, false
	}
	schema.(map[string]any)["type"] = "object"
	text := Encode(schema, "")
	return text, len(text) <= maxSchemaBytes
}

// IsToolName goes by the protocol's rule.
func IsToolName(name string) bool {
	return name != "" && len(name) <= maxNameBytes && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.") == ""
}

// Cut keeps the start of a long text. Mask it first, since half a secret is not found.
func Cut(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return text[:output.WholeRunes([]byte(text[:most]))] + "…"
}
