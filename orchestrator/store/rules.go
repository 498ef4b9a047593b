package store

import (
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// AddRule records a new rule.
func (s *Store) AddRule(r wire.Rule) error {
	_, err := s.writeDurably(`INSERT INTO rules VALUES (?,?,?,?,?,?,?,?,?)`,
		r.Project, r.ID, r.Workspace, string(r.Effect), string(r.Scope), r.Pattern, r.Digest, r.Source, nanos(r.CreatedAt))
	return err
}

// Rules lists a project's, the oldest first.
func (s *Store) Rules(project string) ([]wire.Rule, error) {
	return all(s, func(row row) (r wire.Rule, err error) {
		err = row.Scan(&r.Project, &r.ID, &r.Workspace, &r.Effect, &r.Scope, &r.Pattern, &r.Digest, &r.Source, timeColumn{&r.CreatedAt})
		return r, err
	}, `SELECT * FROM rules WHERE project = ? ORDER BY id`, project)
}

// DeleteRule removes a rule.
func (s *Store) DeleteRule(id string) error {
	deleted, err := s.writeDurably(`DELETE FROM rules WHERE id = ?`, id)
	if err == nil && deleted == 0 {
		return fault.NotFound.Errorf("there is no rule %.80q; koloni rules lists them, and one from a settings file is removed there", id)
	}
	return err
}
