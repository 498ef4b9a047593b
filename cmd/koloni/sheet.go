package main

import (
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/koloni-dev/koloni/internal/visible"
)

// A style is the parameter of a terminal's colour sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// margin is the width of the column of labels.
const margin = 11

// A sheet lays out text for a person to judge. Only koloni's own words start
// in the first column. All other text is made visible, and is broken into rows
// here, since a row that the terminal wrapped could pass for a label.
type sheet struct {
	text strings.Builder
	// width and height are 0 if there is no terminal.
	width, height int
	// control is whether escape sequences work, and colour whether they are wanted for that.
	control, colour bool
}

func newSheet() *sheet {
	s := &sheet{control: term.IsTerminal(1) && os.Getenv("TERM") != "dumb"}
	s.colour = s.control && os.Getenv("NO_COLOR") == ""
	// Output that goes through a pager ends up on the terminal of standard error.
	for _, fd := range []int{1, 2} {
		if width, height, err := term.GetSize(fd); err == nil && width > 0 {
			s.width, s.height = width, height
			break
		}
	}
	return s
}

// print writes what has been laid out since the last call.
func (s *sheet) print() error {
	defer s.text.Reset()
	_, err := os.Stdout.WriteString(s.text.String())
	return err
}

func (s *sheet) paint(how style, text string) string {
	if !s.colour || how == plain {
		return text
	}
	return "\x1b[" + string(how) + "m" + text + "\x1b[0m"
}

// line adds koloni's own words.
func (s *sheet) line(how style, text string) {
	s.text.WriteString(s.paint(how, text) + "\n")
}

// field adds one line of anybody's text, beside a label that may be empty.
func (s *sheet) field(label string, how style, text string) {
	for _, row := range wrap(visible.Line(text), s.room(margin)) {
		s.line(plain, s.paint(dim, fmt.Sprintf("%-*s", margin, label))+s.paint(how, row))
		label = ""
	}
}

// block adds lines of anybody's text behind a gutter, which is dashed where a
// row only continues a line. It returns the number of rows.
func (s *sheet) block(text string, styleOf func(line string) style) (rows int) {
	const gutterWidth = 4
	for line := range strings.Lines(visible.Text(text)) {
		gutter := "  │ "
		for _, row := range wrap(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "), s.room(gutterWidth)) {
			s.line(plain, s.paint(dim, gutter)+s.paint(styleOf(line), row))
			gutter = "  ┆ "
			rows++
		}
	}
	return rows
}

func allIn(how style) func(string) style { return func(string) style { return how } }

// room returns the columns that are left after an indent, or 0 for any number.
func (s *sheet) room(indent int) int {
	if s.width == 0 {
		return 0
	}
	return max(s.width-indent, 2)
}

// wrap cuts text into rows of at most so many columns, after a space if one
// is near. Terminals disagree on which characters are wide, so any may be.
func wrap(text string, columns int) (rows []string) {
	for columns > 0 {
		end, used := 0, 0
		for end < len(text) {
			_, size := utf8.DecodeRuneInString(text[end:])
			if used += min(size, 2); used > columns {
				break
			}
			end += size
		}
		if end == len(text) {
			break
		}
		if space := strings.LastIndexByte(text[:end], ' '); space > end/2 {
			end = space + 1
		}
		rows, text = append(rows, text[:end]), text[end:]
	}
	return append(rows, text)
}

// clip makes text visible on one line, and cuts out its middle past most characters.
func clip(text string, most int) string {
	runes := []rune(visible.Line(text))
	if len(runes) <= most {
		return string(runes)
	}
	return string(runes[:most/2]) + "…" + string(runes[len(runes)-most/2:])
}
