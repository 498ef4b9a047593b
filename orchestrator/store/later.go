package store

import (
	"errors"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	retryInterval = time.Second
	// mostOwed bounds the memory. Recover ends the rest, after a restart.
	mostOwed = 10_000
)

// An owedWrite ends a row. Without it, one that ended on a full disk would stay live for as long as this process does.
type owedWrite struct {
	query string
	args  []any
}

// makeUpFor has a statement tried until it succeeds, if failure is that of a disk. It returns failure.
func (s *Store) makeUpFor(failure error, query string, args ...any) error {
	if !errors.Is(failure, fault.Unavailable) {
		return failure
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	if len(s.owed) == 0 {
		time.AfterFunc(retryInterval, s.writeOwed)
	}
	if len(s.owed) < mostOwed {
		s.owed = append(s.owed, owedWrite{query, args})
	}
	return failure
}

func (s *Store) writeOwed() {
	s.writing.Lock()
	defer s.writing.Unlock()
	for ; len(s.owed) > 0 && !s.closed; s.owed = s.owed[1:] {
		if _, err := s.writer.Exec(s.owed[0].query, s.owed[0].args...); err != nil {
			time.AfterFunc(retryInterval, s.writeOwed)
			return
		}
	}
}
