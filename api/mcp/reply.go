package mcp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/framing"
)

// A result is at most 30,000 bytes: a page, a note, and a few lines that say how to read on.
const (
	pageBytes = 25_000
	noteBytes = 4_000
)

// A reply is a tool's result.
type reply struct {
	text   string
	failed bool
}

func failure(reason string) reply { return reply{text: note(reason), failed: true} }

// note makes the controller's words fit. It cuts out the middle, since the end holds the next step.
func note(text string) string {
	// They may quote a host, and the cut may join two halves of a mark.
	if text = visible.Text(framing.Defuse(text)); len(text) <= noteBytes {
		return text
	}
	return framing.Defuse(strings.ToValidUTF8(text[:noteBytes/2]+" … "+text[len(text)-noteBytes/2:], ""))
}

// aside sets koloni's own words off from a file's or a command's.
func aside(format string, args ...any) string {
	return "[" + fmt.Sprintf(format, args...) + "]"
}

// noted is a note as an aside, or nothing.
func noted(reason string) string {
	if reason == "" {
		return ""
	}
	return aside("koloni: %s", note(reason))
}

// lines starts each part that is not empty on a line of its own.
func lines(parts ...string) string {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	for i := range len(parts) - 1 {
		parts[i] = strings.TrimSuffix(parts[i], "\n")
	}
	return strings.Join(parts, "\n")
}

// firstPage returns at most so many bytes, which must be room for a character. It ends with a line if that wastes little.
func firstPage(text string, most int) string {
	if len(text) <= most {
		return text
	}
	if end := strings.LastIndexByte(text[:most], '\n') + 1; end > most/2 {
		return text[:end]
	}
	return text[:visible.RuneStart(text, most)]
}

func pagesOf(text string) (pages []string) {
	for text != "" {
		page := firstPage(text, pageBytes)
		pages, text = append(pages, page), text[len(page):]
	}
	return pages
}
