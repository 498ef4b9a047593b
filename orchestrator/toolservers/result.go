package toolservers

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Result is what a tool gave, as text.
type Result struct {
	Text   string
	Failed bool
	// Note says, in koloni's words, what is not in Text.
	Note string
}

func resultOf(r *mcp.CallToolResult) Result {
	if r.NeedsInput() {
		return Result{Failed: true, Note: "the tool wants an answer from the person or a model, and koloni passes on no such question; do without it"}
	}
	var texts []string
	binary := 0
	for _, part := range r.Content {
		switch part := part.(type) {
		case *mcp.TextContent:
			texts = append(texts, part.Text)
		case *mcp.ResourceLink:
			texts = append(texts, strings.TrimSpace(part.Name+" "+part.URI+"\n"+part.Description))
		case *mcp.EmbeddedResource:
			if part.Resource == nil || part.Resource.Blob != nil {
				binary++
			} else {
				texts = append(texts, part.Resource.URI+"\n"+part.Resource.Text)
			}
		default:
			binary++
		}
	}
	// A server that has both should say the same in each.
	if len(texts) == 0 && r.StructuredContent != nil {
		texts = []string{string(Encode(r.StructuredContent, ""))}
	}
	result := Result{Text: strings.Join(texts, "\n"), Failed: r.IsError}
	if binary > 0 {
		result.Note = fmt.Sprintf("left out, since koloni can mask and frame only text: %d of the result's parts, such as images", binary)
	}
	return result
}

// Encode writes a value that was read from JSON, with no more escapes than it needs.
func Encode(value any, indent string) json.RawMessage {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // it has only what JSON has
	return json.RawMessage(strings.TrimSpace(text.String()))
}
