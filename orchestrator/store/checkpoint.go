package store

import (
	"time"

	"github.com/koloni-dev/koloni/internal/logs"
)

// A checkpoint copies the write-ahead log into the database, at the price of
// three fsyncs. One that fails loses nothing: the log stays, and is tried again.
const (
	// A process that opens the record alone first reads the whole log. Past
	// this many pages, that costs more than a share of a checkpoint.
	shortLogPages = 256
	// Past this many, writers wait for a checkpoint even when they are busy.
	longLogPages = 16384

	logWatchInterval = time.Second
)

// A logWatch looks at the log while writes come, and sleeps when they stop.
// Store.writing guards it.
type logWatch struct {
	timer  *time.Timer // nil while asleep
	recent bool        // a write came since the last look
}

func (s *Store) noteWrite() {
	s.watch.recent = true
	if s.watch.timer == nil {
		s.watch.timer = time.AfterFunc(logWatchInterval, s.lookAtLog)
	}
}

func (s *Store) lookAtLog() {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if !s.checkpointDue() {
		return
	}
	// The bulk is copied while writes go on. They wait only for the remainder.
	if db, err := s.connect(readWrite, 1); err == nil {
		_, _ = db.Exec("PRAGMA wal_checkpoint(PASSIVE)") // restartLog meets the same failure
		_ = db.Close()
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.restartLog()
}

// checkpointDue also arranges the next look.
func (s *Store) checkpointDue() bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return false
	}
	if s.watch.recent {
		s.watch.recent = false
		s.watch.timer.Reset(logWatchInterval)
		return s.logPages() > longLogPages
	}
	s.watch.timer = nil
	return s.logPages() > shortLogPages
}

// ClosingCheckpoints reports whether Close will have the log to copy.
func (s *Store) ClosingCheckpoints() bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	return !s.closed && s.watch.timer != nil && s.logPages() > shortLogPages
}

// stopWatchingLog leaves the log short for the next process.
func (s *Store) stopWatchingLog() {
	if s.watch.timer == nil {
		return
	}
	s.watch.timer.Stop()
	if s.logPages() > shortLogPages {
		s.restartLog()
	}
}

func (s *Store) logPages() (pages int) {
	var busy, copied int
	_ = s.writer.QueryRow("PRAGMA wal_checkpoint(NOOP)").Scan(&busy, &pages, &copied)
	return pages
}

// restartLog follows its checkpoint with a write that changes nothing, because
// the first write afterwards is the one that rewinds the log and syncs it.
func (s *Store) restartLog() {
	_, err := s.writer.Exec("PRAGMA wal_checkpoint(PASSIVE); PRAGMA application_id = 0x4b4f4c4f")
	logs.Failure(s.explain(err), "cannot shorten the record's log")
}
