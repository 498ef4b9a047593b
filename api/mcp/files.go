package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// usualLines is more than most pages hold, and spares the controller the rest.
const usualLines = 2000

// show gives a file action's refusal, or else its result in words.
func show[T any](result wire.FileResult[T], err error, words func(T) string) (reply, error) {
	switch {
	case err != nil:
		return reply{}, err
	case result.Result == nil:
		return failure(result.Reason), nil
	}
	return reply{text: lines(words(*result.Result), noted(result.Reason))}, nil
}

type readArguments struct {
	Path   string `json:"path" jsonschema:"Absolute, or relative to the project."`
	Offset int    `json:"offset,omitempty" jsonschema:"The first line to give, counting from 1."`
	Limit  int    `json:"limit,omitempty" jsonschema:"The most lines to give."`
}

func (s *server) readFile(ctx context.Context, a readArguments) (reply, error) {
	result, err := s.agent.ReadFile(ctx, wire.ReadFile{Path: a.Path, Offset: a.Offset, Limit: cmp.Or(a.Limit, usualLines)})
	return show(result, err, func(file wire.FileContent) string {
		text, remark := file.Content, ""
		if file.Encoding != "" {
			content, _ := base64.StdEncoding.DecodeString(text) // The controller encoded it.
			if bytes.IndexByte(content, 0) >= 0 {
				return describeBinary(content, file.Bytes)
			}
			text, remark = strings.ToValidUTF8(string(content), "\uFFFD"), aside("bytes that are not UTF-8 show as \uFFFD")
		}
		if len(text) > pageBytes {
			// The page ends with a line, so that the next offset is one. A line longer than a page is paged itself.
			end := cmp.Or(strings.LastIndexByte(text[:pageBytes], '\n')+1, strings.IndexByte(text, '\n')+1, len(text))
			if end < len(text) {
				text, file.NextOffset = text[:end], max(a.Offset, 1)+strings.Count(text[:end], "\n")
			}
		}
		if file.NextOffset > 0 {
			remark = lines(remark, aside("the file goes on; for the next lines, call read_file with offset=%d", file.NextOffset))
		}
		return lines(cmp.Or(s.shelf.begin(result.ID, pagesOf(text)), aside("the file is empty")), remark)
	})
}

// describeBinary takes the type from a fixed list, so no word of it is the content's.
func describeBinary(start []byte, size int64) string {
	return aside("binary data, not shown: %d bytes, %s", size, http.DetectContentType(start))
}

type writeArguments struct {
	Path    string `json:"path" jsonschema:"Absolute, or relative to the project."`
	Content string `json:"content" jsonschema:"All of the file's text."`
}

func (s *server) writeFile(ctx context.Context, a writeArguments) (reply, error) {
	result, err := s.agent.WriteFile(ctx, wire.WriteFile{Path: a.Path, Content: a.Content})
	return show(result, err, func(change wire.FileChange) string {
		verb := "Replaced"
		if change.Created {
			verb = "Created"
		}
		return fmt.Sprintf("%s %s (%d bytes).", verb, note(result.Path), change.Bytes)
	})
}

type editArguments struct {
	Path       string `json:"path" jsonschema:"Absolute, or relative to the project."`
	Old        string `json:"old" jsonschema:"The text to replace, with its exact spaces. It must occur once, unless replace_all is set."`
	New        string `json:"new" jsonschema:"The text to put in its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace it wherever it occurs."`
}

func (s *server) editFile(ctx context.Context, a editArguments) (reply, error) {
	result, err := s.agent.EditFile(ctx, wire.EditFile(a))
	return show(result, err, func(change wire.FileChange) string {
		if change.Replacements > 1 {
			return fmt.Sprintf("Edited %s in %d places.", note(result.Path), change.Replacements)
		}
		return fmt.Sprintf("Edited %s.", note(result.Path))
	})
}

type searchArguments struct {
	Pattern    string `json:"pattern" jsonschema:"A regular expression in RE2's syntax, which matches within one line."`
	Path       string `json:"path,omitempty" jsonschema:"The folder or file to look in. By default, the project."`
	Glob       string `json:"glob,omitempty" jsonschema:"Look only in the files that match this, such as *.go."`
	Literal    bool   `json:"literal,omitempty" jsonschema:"The pattern is plain text."`
	IgnoreCase bool   `json:"ignore_case,omitempty" jsonschema:"Match upper and lower case alike."`
	Context    int    `json:"context,omitempty" jsonschema:"How many lines to give on each side, at most 20."`
	Ignored    bool   `json:"ignored,omitempty" jsonschema:"Include the files that git ignores."`
	Limit      int    `json:"limit,omitempty" jsonschema:"The most matches to give. By default 200."`
}

func (s *server) search(ctx context.Context, a searchArguments) (reply, error) {
	result, err := s.agent.SearchFiles(ctx, wire.SearchFiles(a))
	return show(result, err, func(found wire.FileMatches) string {
		return s.list(result.ID, asGrepWould(found.Matches), found.Truncated)
	})
}

// asGrepWould shows each line once, though the contexts of matches overlap.
func asGrepWould(matches []wire.FileMatch) string {
	var text strings.Builder
	shown := 0 // the last line of this file that was
	for i, m := range matches {
		if i > 0 && m.Path != matches[i-1].Path {
			shown = 0
		}
		path := visible.Line(m.Path)
		add := func(number int, mark, line string) {
			if number > shown {
				fmt.Fprintf(&text, "%s%s%d%[2]s%[4]s\n", path, mark, number, line)
				shown = number
			}
		}
		for j, line := range m.Before {
			add(m.Line-len(m.Before)+j, "-", line)
		}
		add(m.Line, ":", m.Text)
		for j, line := range m.After {
			if i+1 < len(matches) && matches[i+1].Path == m.Path && matches[i+1].Line <= m.Line+1+j {
				break
			}
			add(m.Line+1+j, "-", line)
		}
	}
	return text.String()
}

type globArguments struct {
	Pattern string `json:"pattern" jsonschema:"Such as src/**/*.{ts,tsx}. One without a slash matches a name at any depth."`
	Path    string `json:"path,omitempty" jsonschema:"The folder to look in. By default, the project."`
	Ignored bool   `json:"ignored,omitempty" jsonschema:"Include the files that git ignores."`
	Limit   int    `json:"limit,omitempty" jsonschema:"The most paths to give. By default 1000."`
}

func (s *server) glob(ctx context.Context, a globArguments) (reply, error) {
	result, err := s.agent.GlobFiles(ctx, wire.GlobFiles(a))
	return show(result, err, func(found wire.FilePaths) string {
		var text strings.Builder
		for _, path := range found.Paths {
			text.WriteString(visible.Line(path) + "\n")
		}
		return s.list(result.ID, text.String(), found.Truncated)
	})
}

func (s *server) list(id, found string, truncated bool) string {
	text := s.shelf.begin(id, pagesOf(found))
	if truncated {
		return lines(text, aside("the list was cut short; narrow the pattern or the path, or raise limit"))
	}
	return cmp.Or(text, aside("nothing matches"))
}
