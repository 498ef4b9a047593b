package store

import (
	"database/sql"
	"errors"
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// Workspace is a workspace with what it was granted.
type Workspace struct {
	wire.Workspace
	// Grants loses its Env and Secrets on saving, since the values may be
	// secrets, and its network, which AddGrant records.
	Grants   wire.Grants
	EnvNames []string
	// Secrets lose their values on saving.
	Secrets []wire.Secret
}

const selectWorkspace = `SELECT *, coalesce((SELECT max(id) FROM turns INDEXED BY live_turns
	WHERE workspace = workspaces.id AND owner IS NOT NULL), ''),
	coalesce((SELECT note FROM notes WHERE id = workspaces.id), '') FROM workspaces`

// SaveWorkspace changes nothing if the id is there already.
func (s *Store) SaveWorkspace(w Workspace) error {
	if len(w.Secrets) > 0 {
		named := slices.Clone(w.Secrets)
		for i := range named {
			named[i].Value = ""
		}
		// This comes first, so that nobody finds the workspace without it.
		if _, err := s.write(`INSERT OR REPLACE INTO notes SELECT ?1, ?2 WHERE NOT EXISTS (SELECT 1 FROM workspaces WHERE id = ?1)`, w.ID, asJSON(&named)); err != nil {
			return err
		}
	}
	g := w.Grants
	_, err := s.write(`INSERT OR IGNORE INTO workspaces VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)`,
		w.ID, w.Name, w.Project, w.Branch, string(w.Level), w.InPlace, w.Engine, w.Image, w.Personal, nanos(w.CreatedAt),
		joined(g.Read), joined(g.Write), joined(g.Cache), joined(w.EnvNames), g.TimeoutS, g.MemoryBytes, g.Pids)
	return err
}

// SetLevel changes a workspace's level.
func (s *Store) SetLevel(id string, level wire.Level) error {
	changed, err := s.writeDurably(`UPDATE workspaces SET level = ? WHERE id = ?`, string(level), id)
	if err == nil && changed == 0 {
		return noWorkspace(id)
	}
	return err
}

func scanWorkspace(r row) (w Workspace, err error) {
	g := &w.Grants
	err = r.Scan(&w.ID, &w.Name, &w.Project, &w.Branch, &w.Level, &w.InPlace, &w.Engine, &w.Image, &w.Personal, timeColumn{&w.CreatedAt},
		listColumn{&g.Read}, listColumn{&g.Write}, listColumn{&g.Cache}, listColumn{&w.EnvNames}, &g.TimeoutS, &g.MemoryBytes, &g.Pids,
		&w.Turn, jsonColumn{&w.Secrets})
	return w, err
}

// Workspace returns one workspace. Its Turn is the newest that has not ended.
func (s *Store) Workspace(id string) (Workspace, error) {
	w, err := scanWorkspace(s.reader.QueryRow(selectWorkspace+" WHERE id = ?", id))
	if errors.Is(err, sql.ErrNoRows) {
		return Workspace{}, noWorkspace(id)
	}
	return w, s.explain(err)
}

// BranchNamed returns the project's branch workspace with this name or id.
func (s *Store) BranchNamed(project, name string) (Workspace, error) {
	w, err := scanWorkspace(s.reader.QueryRow(selectWorkspace+" WHERE project = ?1 AND ?2 IN (name, id) AND NOT in_place", project, name))
	if errors.Is(err, sql.ErrNoRows) {
		return Workspace{}, noWorkspace(name)
	}
	return w, s.explain(err)
}

// Workspaces lists the newest first. A limit of 0 means 100. If any projects
// are given, it keeps to those.
func (s *Store) Workspaces(cursor string, limit int, projects ...string) (wire.Page[wire.Workspace], error) {
	query, args := among(selectWorkspace+" WHERE true", nil, "project", projects)
	return listing[wire.Workspace]{
		kind:  "w:",
		query: query,
		args:  args,
		scan: func(r row) (wire.Workspace, string, int, error) {
			w, err := scanWorkspace(r)
			return w.Workspace, w.ID, len(w.Project), err
		},
	}.page(s, cursor, limit)
}

// NoteWritten records a path that commands are given to write.
func (s *Store) NoteWritten(path string) error {
	_, err := s.write(`INSERT OR IGNORE INTO written VALUES (?)`, path)
	return err
}

// Written lists those paths, and every project that has a workspace or in which a command has run.
func (s *Store) Written() ([]string, error) {
	// Stepping from one project to the next reads a few pages of the index, not all of it.
	return all(s, scanText, `
		WITH RECURSIVE used(project) AS (
			SELECT min(project) FROM commands
			UNION ALL SELECT (SELECT min(project) FROM commands WHERE project > used.project) FROM used WHERE project IS NOT NULL)
		SELECT project FROM used WHERE project IS NOT NULL UNION SELECT project FROM workspaces UNION SELECT path FROM written`)
}

// DeleteWorkspace deletes its rules and grants too, and leaves its turns, commands and cards in the record.
func (s *Store) DeleteWorkspace(id string) error {
	deleted, err := s.write(`DELETE FROM workspaces WHERE id = ?`, id)
	if err == nil && deleted == 0 {
		return noWorkspace(id)
	}
	for _, query := range []string{`DELETE FROM grants WHERE workspace = ?`, `DELETE FROM rules WHERE workspace = ?`, `DELETE FROM notes WHERE id = ?`} {
		if err == nil {
			_, err = s.write(query, id)
		}
	}
	return err
}

func noWorkspace(id string) error {
	return fault.NotFound.Errorf("there is no workspace %.80q; GET /v1/workspaces lists them", id)
}
