package store

import (
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

const orphanReason = "koloni stopped before this command ended, so its result is not known; check the project's files, then run it again"

// Recover ends the running commands, cards and live turns whose process has died.
// When there are none it writes nothing.
func (s *Store) Recover() error {
	owners, err := s.owners()
	if err != nil {
		return s.explain(err)
	}
	for _, owner := range owners {
		if alive(owner) {
			continue
		}
		if _, err := s.write(`UPDATE commands INDEXED BY running_commands SET owner = NULL, status = ?, exit_code = ?, reason = ? WHERE owner = ?`,
			string(wire.StatusDone), wire.ExitFailed, orphanReason, owner); err != nil {
			return err
		}
		if _, err := s.write(`UPDATE cards SET state = ? WHERE state = ? AND turn IN (SELECT id FROM turns INDEXED BY live_turns WHERE owner = ?)`,
			string(wire.CardWithdrawn), string(wire.CardPending), owner); err != nil {
			return err
		}
		if _, err := s.write(`UPDATE turns INDEXED BY live_turns SET owner = NULL, ended_at = ? WHERE owner = ?`,
			nanos(time.Now()), owner); err != nil {
			return err
		}
	}
	return nil
}

// owners asks the writer, which koloni run needs anyway, to spare the reader
// from parsing the schema too.
func (s *Store) owners() (owners []string, err error) {
	rows, err := s.writer.Query(`SELECT owner FROM commands INDEXED BY running_commands WHERE owner IS NOT NULL
		UNION SELECT owner FROM turns INDEXED BY live_turns WHERE owner IS NOT NULL`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var owner string
		if err := rows.Scan(&owner); err != nil {
			return nil, err
		}
		owners = append(owners, owner)
	}
	return owners, rows.Err()
}
