package store

import (
	"database/sql"
	"errors"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// StartCommand records a running command that this process owns. It changes
// nothing if the command's end was written first.
func (s *Store) StartCommand(c wire.Command) error {
	owner, err := s.owner()
	if err != nil {
		return err
	}
	c.Status = wire.StatusRunning
	return s.writeCommand(insertCommand+"NOTHING", c, owner)
}

// EndCommand records what came of a command, also if its start was never written.
func (s *Store) EndCommand(c wire.Command) error {
	err := s.writeCommand(insertCommand+`UPDATE SET owner = NULL,
		(status, exit_code, duration_ms, stdout_bytes, stderr_bytes, truncated, limit_struck, reason, held, cwd, allowed_by, card, refusal, stdout, stderr) =
		(excluded.status, excluded.exit_code, excluded.duration_ms, excluded.stdout_bytes, excluded.stderr_bytes, excluded.truncated,
		excluded.limit_struck, excluded.reason, excluded.held, excluded.cwd, excluded.allowed_by, excluded.card, excluded.refusal,
		excluded.stdout, excluded.stderr)`, c, nil)
	return s.makeUpFor(err, `UPDATE commands SET owner = NULL, status = ?, exit_code = ?, reason = ? WHERE id = ?`,
		string(c.Status), c.ExitCode, "the rest of its result could not be recorded when it ended, as on a full disk", c.ID)
}

// insertCommand lacks what to do when the row is there already.
const insertCommand = `INSERT INTO commands VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?) ON CONFLICT (id) DO `

func (s *Store) writeCommand(query string, c wire.Command, owner any) error {
	_, err := s.write(query,
		c.ID, c.Workspace, c.Turn, c.Project, c.Background, nanos(c.StartedAt), owner,
		string(c.Status), c.ExitCode, c.DurationMS, c.StdoutBytes, c.StderrBytes, c.Truncated, c.Limit, c.Reason, joined(c.Held), c.Cwd,
		string(c.Action), c.AllowedBy, c.Card, asJSON(c.Refusal), c.Command, c.Stdout, c.Stderr)
	return err
}

const selectCommand = `SELECT id, workspace, turn, project, background, started_at,
	status, exit_code, duration_ms, stdout_bytes, stderr_bytes, truncated, limit_struck, reason, held, cwd,
	action, allowed_by, card, refusal, command`

// commandFields matches selectCommand.
func commandFields(c *wire.Command) []any {
	return []any{&c.ID, &c.Workspace, &c.Turn, &c.Project, &c.Background, timeColumn{&c.StartedAt},
		&c.Status, &c.ExitCode, &c.DurationMS, &c.StdoutBytes, &c.StderrBytes, &c.Truncated, &c.Limit, &c.Reason, listColumn{&c.Held}, &c.Cwd,
		&c.Action, &c.AllowedBy, &c.Card, jsonColumn{&c.Refusal}, &c.Command}
}

// Command returns one command, with its output.
func (s *Store) Command(id string) (wire.Command, error) {
	var c wire.Command
	err := s.reader.QueryRow(selectCommand+", stdout, stderr FROM commands WHERE id = ?", id).
		Scan(append(commandFields(&c), &c.Stdout, &c.Stderr)...)
	if errors.Is(err, sql.ErrNoRows) {
		return wire.Command{}, fault.NotFound.Errorf("there is no command %.80q; koloni log lists them", id)
	}
	return c, s.explain(err)
}

// CommandFilter picks commands. An empty field matches all, and a Limit of 0
// means 100.
type CommandFilter struct {
	Project, Workspace, Turn string
	Files                    bool // include file actions
	Cursor                   string
	Limit                    int
}

// Commands lists the newest first, without their output. If any projects are
// given, it keeps to those.
func (s *Store) Commands(filter CommandFilter, projects ...string) (wire.Page[wire.Command], error) {
	query, args := filter.query()
	query, args = among(query, args, "project", projects)
	return s.commands(query, args, filter.Cursor, filter.Limit)
}

// Refused lists the last actions of a turn that were refused.
func (s *Store) Refused(turn string) ([]wire.Command, error) {
	page, err := s.commands(selectCommand+" FROM commands INDEXED BY refused_commands WHERE status = 'refused' AND turn = ?", []any{turn}, "", 0)
	return page.Items, err
}

func (s *Store) commands(query string, args []any, cursor string, limit int) (wire.Page[wire.Command], error) {
	return listing[wire.Command]{
		kind:  "c:",
		query: query,
		args:  args,
		scan: func(r row) (wire.Command, string, int, error) {
			var c wire.Command
			err := r.Scan(commandFields(&c)...)
			return c, c.ID, len(c.Command), err
		},
	}.page(s, cursor, limit)
}

// query names the narrowest index, which SQLite cannot tell without statistics.
func (f CommandFilter) query() (query string, args []any) {
	index, where := "", " WHERE true"
	for _, by := range []struct{ column, value string }{{"project", f.Project}, {"workspace", f.Workspace}, {"turn", f.Turn}} {
		if by.value != "" {
			index = " INDEXED BY commands_by_" + by.column
			where += " AND " + by.column + " = ?"
			args = append(args, by.value)
		}
	}
	if !f.Files {
		where += " AND action = 'command'"
	}
	return selectCommand + " FROM commands" + index + where, args
}
