package store

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// One step deletes so much, and the writers that it has kept waiting then get as long as it took.
const (
	stepRows  = 100
	stepBytes = 1 << 20
	stepPages = 256
)

// Retention says how much history to keep.
type Retention struct {
	// Since is a stamp: the part of an id that follows its kind, and sorts by time. "" keeps any age.
	Since string
	Bytes int64
}

// A history is a table that grows with use.
type history struct {
	table, idPrefix string
	// bytes and inUse are SQL, about one row.
	bytes, inUse string
	// before, if set, runs on the rows that are about to go. It ends in their WHERE clause.
	before string
	// passed is the last id that has been looked at.
	passed string
}

const (
	inLiveTurn = `turn IN (SELECT id FROM turns INDEXED BY live_turns WHERE owner IS NOT NULL)`
	// How a branch's work came about is of use until that workspace is deleted, however old it is.
	onLiveBranch = `workspace IN (SELECT id FROM workspaces WHERE NOT in_place)`
)

// histories lists turns last, since one stays as long as any of its commands.
func histories(alsoInUse string) []*history {
	return []*history{
		{
			table: "commands", idPrefix: "cmd_", inUse: "owner IS NOT NULL OR " + inLiveTurn + alsoInUse,
			bytes: "octet_length(command) + octet_length(stdout) + octet_length(stderr)",
			// Written must never forget a project.
			before: "INSERT OR IGNORE INTO written SELECT DISTINCT project FROM commands WHERE (%s)",
		},
		{
			table: "cards", idPrefix: "card_", inUse: "state = 'pending' OR " + inLiveTurn + alsoInUse,
			bytes: "octet_length(card) + octet_length(command) + octet_length(stdin) + octet_length(diff)",
		},
		{
			table: "turns", idPrefix: "turn_", inUse: "owner IS NOT NULL OR EXISTS (SELECT 1 FROM commands WHERE turn = turns.id)" + alsoInUse,
			bytes: "0", before: "DELETE FROM notes WHERE id IN (SELECT id FROM turns WHERE %s)",
		},
	}
}

// Prune deletes the oldest actions, cards and turns that are past keep and not
// in use, and gives their space back. It counts the rows. It may be stopped at any time.
func (s *Store) Prune(ctx context.Context, keep Retention) (int64, error) {
	p := &pruning{Store: s, ctx: ctx}
	err := p.sweep(histories(" OR "+onLiveBranch), keep.Since)
	if err == nil {
		err = p.fit(keep.Bytes)
	}
	if err == nil && p.deleted > 0 {
		err = p.shrink()
	}
	return p.deleted, err
}

type pruning struct {
	*Store
	ctx     context.Context
	deleted int64
}

// fit goes a tenth below the limit, so that it is not needed again at once.
func (p *pruning) fit(most int64) error {
	tables := histories("")
	for limit := most; ; limit = most - most/10 {
		space, err := p.space()
		if err != nil || space.used <= limit {
			return err
		}
		commands := tables[0]
		last, _, err := p.nextStep(commands, "~")
		if err != nil || last == "" {
			return err
		}
		if err := p.sweep(tables, strings.TrimPrefix(last, commands.idPrefix)+"!"); err != nil { // the next stamp after it
			return err
		}
	}
}

func (p *pruning) sweep(tables []*history, until string) error {
	for _, h := range tables {
		for {
			last, anyUnused, err := p.nextStep(h, until)
			if err != nil {
				return err
			} else if last == "" {
				break
			}
			if anyUnused {
				if err := p.yielding(func() error { return p.delete(h, last) }); err != nil {
					return err
				}
			}
			h.passed = last
		}
	}
	return nil
}

// nextStep returns the last id of h's next few rows before the stamp until, or "" if there are none.
func (p *pruning) nextStep(h *history, until string) (last string, anyUnused bool, err error) {
	if err := p.ctx.Err(); err != nil {
		return "", false, err
	}
	bytes := 0
	_, err = all(p.Store, func(r row) (none struct{}, err error) {
		if bytes < stepBytes {
			var size int
			var inUse bool
			if err = r.Scan(&last, &size, &inUse); !inUse {
				bytes, anyUnused = bytes+size, true
			}
		}
		return none, err
	}, fmt.Sprintf(`SELECT id, %s, %s FROM %s WHERE id > ? AND id < ? ORDER BY id LIMIT %d`, h.bytes, h.inUse, h.table, stepRows),
		max(h.passed, h.idPrefix), h.idPrefix+until)
	return last, anyUnused, err
}

func (p *pruning) delete(h *history, last string) error {
	rows, first := "id > ? AND id <= ? AND NOT ("+h.inUse+")", max(h.passed, h.idPrefix)
	if h.before != "" {
		if _, err := p.write(fmt.Sprintf(h.before, rows), first, last); err != nil {
			return err
		}
	}
	deleted, err := p.write("DELETE FROM "+h.table+" WHERE "+rows, first, last)
	p.deleted += deleted
	return err
}

func (p *pruning) yielding(step func() error) error {
	began := time.Now()
	if err := step(); err != nil {
		return err
	}
	select {
	case <-time.After(time.Since(began)):
	case <-p.ctx.Done():
	}
	return p.ctx.Err()
}

// shrink moves the free pages to the end of the file, which the next checkpoint cuts off.
func (p *pruning) shrink() error {
	for {
		space, err := p.space()
		if err != nil || space.free == 0 || !space.shrinks {
			return err
		}
		if err := p.yielding(func() error {
			_, err := p.write(fmt.Sprintf("PRAGMA incremental_vacuum(%d)", stepPages))
			return err
		}); err != nil {
			return err
		}
	}
}

type space struct {
	used, free int64
	// shrinks is false for a file that can only use its free pages again.
	shrinks bool
}

func (s *Store) space() (space space, err error) {
	err = s.reader.QueryRow(`SELECT (page_count - freelist_count) * page_size, freelist_count * page_size, auto_vacuum != 0
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size, pragma_auto_vacuum`).Scan(&space.used, &space.free, &space.shrinks)
	return space, s.explain(err)
}

// Compact rewrites a record that is too old to shrink in steps, once a quarter of it is free. Writers wait meanwhile.
func (s *Store) Compact() error {
	space, err := s.space()
	if err == nil && !space.shrinks && 3*space.free > space.used {
		_, err = s.write("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
	}
	return err
}
