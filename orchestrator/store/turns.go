package store

import (
	"database/sql"
	"errors"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// StartTurn records a live turn that this process owns. It never stores t.Token.
func (s *Store) StartTurn(t wire.Turn, tokenHash []byte) error {
	owner, err := s.owner()
	if err != nil {
		return err
	}
	_, err = s.write(`INSERT INTO turns VALUES (?,?,?,?,?,?,0,?)`,
		t.ID, t.Workspace, tokenHash, t.Unattended, nanos(t.StartedAt), nanos(t.Deadline), owner)
	return err
}

// EndTurn keeps the first time, if the turn has ended already.
func (s *Store) EndTurn(id string, at time.Time) error {
	const end = `UPDATE turns SET ended_at = ?, owner = NULL WHERE id = ? AND ended_at = 0`
	ended, err := s.write(end, nanos(at), id)
	if err == nil && ended == 0 {
		_, err = s.Turn(id)
	}
	return s.makeUpFor(err, end, nanos(at), id)
}

// NoteCopies records where a turn left secrets, in place of what was noted before.
func (s *Store) NoteCopies(turn string, copies []wire.SecretCopy) error {
	noted, err := s.write(`INSERT OR REPLACE INTO notes SELECT id, ? FROM turns WHERE id = ?`, asJSON(&copies), turn)
	if err == nil && noted == 0 {
		return noTurn(turn)
	}
	return err
}

const selectTurn = `SELECT id, workspace, unattended, started_at, deadline, ended_at, coalesce(note, '') FROM turns LEFT JOIN notes USING (id)`

func scanTurn(r row) (t wire.Turn, err error) {
	err = r.Scan(&t.ID, &t.Workspace, &t.Unattended, timeColumn{&t.StartedAt}, timeColumn{&t.Deadline}, timeColumn{&t.EndedAt}, jsonColumn{&t.Copies})
	return t, err
}

// Turn returns one turn, without its token.
func (s *Store) Turn(id string) (wire.Turn, error) {
	t, err := scanTurn(s.reader.QueryRow(selectTurn+" WHERE id = ?", id))
	if errors.Is(err, sql.ErrNoRows) {
		return wire.Turn{}, noTurn(id)
	}
	return t, s.explain(err)
}

// Turns lists a workspace's, the newest first. A limit of 0 means 100.
func (s *Store) Turns(workspace, cursor string, limit int) (wire.Page[wire.Turn], error) {
	return listing[wire.Turn]{
		kind:  "t:",
		query: selectTurn + " WHERE workspace = ?",
		args:  []any{workspace},
		scan: func(r row) (wire.Turn, string, int, error) {
			t, err := scanTurn(r)
			return t, t.ID, len(asJSON(&t.Copies)), err
		},
	}.page(s, cursor, limit)
}

func noTurn(id string) error {
	return fault.NotFound.Errorf("there is no turn %.80q; use the id that was given when the turn started", id)
}
