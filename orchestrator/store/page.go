package store

import (
	"encoding/base64"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	defaultPageItems = 100
	// A page ends early past this size, since a thousand commands of the
	// greatest length would take a gigabyte.
	maxPageBytes = 8 << 20
)

// A listing reads a table in pages, from the greatest id down.
type listing[T any] struct {
	kind  string // marks its cursors, so that another list refuses them
	query string // ends in a WHERE clause
	args  []any
	scan  func(row) (item T, id string, size int, err error)
}

func (l listing[T]) page(s *Store, cursor string, limit int) (wire.Page[T], error) {
	if limit <= 0 {
		limit = defaultPageItems
	}
	limit = min(limit, wire.MaxPageItems)
	if cursor != "" {
		decoded, err := base64.RawURLEncoding.DecodeString(cursor)
		lastID, ok := strings.CutPrefix(string(decoded), l.kind)
		if err != nil || !ok || lastID == "" {
			return wire.Page[T]{}, fault.Invalid.Errorf(`that cursor is not from this list; pass the "next" value of the previous page, or none for the first`)
		}
		l.query, l.args = l.query+" AND id < ?", append(l.args, lastID)
	}
	rows, err := s.reader.Query(l.query+" ORDER BY id DESC LIMIT ?", append(l.args, limit+1)...)
	if err != nil {
		return wire.Page[T]{}, s.explain(err)
	}
	defer rows.Close()

	page, lastID, total := wire.Page[T]{Items: []T{}}, "", 0
	for rows.Next() {
		if len(page.Items) == limit || total > maxPageBytes {
			page.Next = base64.RawURLEncoding.EncodeToString([]byte(l.kind + lastID))
			break
		}
		item, id, size, err := l.scan(rows)
		if err != nil {
			return wire.Page[T]{}, s.explain(err)
		}
		page.Items, lastID, total = append(page.Items, item), id, total+size
	}
	return page, s.explain(rows.Err())
}

// among narrows a WHERE clause to the rows whose column is one of values, if there are any.
func among[T ~string](query string, args []any, column string, values []T) (string, []any) {
	if len(values) == 0 {
		return query, args
	}
	for _, value := range values {
		args = append(args, string(value))
	}
	return query + " AND " + column + " IN (?" + strings.Repeat(",?", len(values)-1) + ")", args
}

// all reads a list that is short enough to need no pages.
func all[T any](s *Store, scan func(row) (T, error), query string, args ...any) (items []T, err error) {
	rows, err := s.reader.Query(query, args...)
	if err != nil {
		return nil, s.explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, s.explain(err)
		}
		items = append(items, item)
	}
	return items, s.explain(rows.Err())
}
