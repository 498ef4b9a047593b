package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

const prefix = "koloni: "

// message returns text as lines for standard error.
func message(text string) string {
	return prefix + strings.ReplaceAll(visible.Text(strings.TrimRight(text, "\n")), "\n", "\n"+prefix) + "\n"
}

func say(format string, args ...any) {
	fmt.Fprint(os.Stderr, message(fmt.Sprintf(format, args...)))
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// pageFlags are those of a list from the record.
func pageFlags(cmd *cobra.Command, limit *int, cursor *string, byDefault int) {
	cmd.Flags().IntVarP(limit, "limit", "n", byDefault, "list at most `N`")
	cmd.Flags().StringVar(cursor, "cursor", "", "go on from the `NEXT` field of an earlier --json list")
	complete(cmd, "limit", cobra.NoFileCompletions)
	complete(cmd, "cursor", cobra.NoFileCompletions)
}

func checkLimit(cmd *cobra.Command, limit int) error {
	if limit < 1 || limit > wire.MaxPageItems {
		return usageError(cmd, "--limit must be from 1 to %d", wire.MaxPageItems)
	}
	return nil
}

// printJSON prints v on one line.
func printJSON(v any) error { return writeJSON(os.Stdout, v) }

func writeJSON(w io.Writer, v any) error {
	text, err := visible.Marshal(v)
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, text)
	return err
}

// printList prints items as JSON, or else with show. If there are none to show, it says ifNone.
func printList[T any](items []T, asJSON bool, ifNone string, show func() error) error {
	switch {
	case asJSON:
		return printJSON(wire.Page[T]{Items: append([]T{}, items...)})
	case len(items) == 0:
		say("%s", ifNone)
		return nil
	}
	return show()
}

// A table lines up cells, each of which may be an agent's text.
type table struct{ *tabwriter.Writer }

func newTable(headings ...string) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = visible.Line(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// brief shortens a command line for a list.
func brief(command string) string {
	most := 2000
	if term.IsTerminal(1) {
		most = 100
	}
	return visible.Clip(command, most)
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }

// span rounds a duration to what a reader cares about.
func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}
