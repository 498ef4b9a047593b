package mcp

import (
	"slices"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/internal/fault"
)

// The bounds of one token's shelf.
const (
	shelfBytes    = 8 << 20
	shelfReadings = 256
)

// A reading is how far a model has come in a result.
type reading struct {
	id string
	// pages and next are for a result that the controller does not keep.
	pages []string
	next  int
	bytes int
	// offsets are in a command's two streams.
	offsets [2]int
}

// A shelf keeps the readings that were used last.
type shelf struct {
	mu       sync.Mutex
	readings []reading
	bytes    int
}

// get returns a reading at its start if there is none.
func (s *shelf) get(id string) reading {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.index(id); i >= 0 {
		return s.readings[i]
	}
	return reading{id: id}
}

func (s *shelf) index(id string) int {
	return slices.IndexFunc(s.readings, func(r reading) bool { return r.id == id })
}

func (s *shelf) put(r reading) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.index(r.id); i >= 0 {
		s.remove(i)
	}
	s.readings, s.bytes = append(s.readings, r), s.bytes+r.bytes
	for len(s.readings) > shelfReadings || s.bytes > shelfBytes {
		s.remove(0)
	}
}

func (s *shelf) remove(i int) {
	s.bytes -= s.readings[i].bytes
	s.readings = slices.Delete(s.readings, i, i+1)
}

// begin returns the first page of the action id's result, and keeps the rest for output.
func (s *shelf) begin(id string, pages []string) string {
	if len(pages) <= 1 {
		return lines(pages...)
	}
	r := reading{id: id}
	for _, page := range pages {
		if r.bytes+len(page) > shelfBytes {
			r.pages = append(r.pages, aside("the rest is too long to keep; ask for less"))
			break
		}
		// A part of a string would keep all of it in memory.
		r.pages, r.bytes = append(r.pages, strings.Clone(page)), r.bytes+len(page)
	}
	text, _ := s.turnTo(r, 0) // There is such a page.
	return text
}

func (s *shelf) turnTo(r reading, page int) (string, error) {
	switch {
	case r.pages == nil:
		return "", fault.NotFound.Errorf("no more of %s is kept. Repeat the call that gave it", r.id)
	case page >= len(r.pages):
		return "", fault.Invalid.Errorf("%s has only %d pages. Give an offset from 0 to %d", r.id, len(r.pages), len(r.pages)-1)
	}
	r.next = page + 1
	s.put(r)
	if r.next == len(r.pages) {
		return lines(r.pages[page], aside("page %d of %[1]d", r.next)), nil
	}
	return lines(r.pages[page], aside("page %d of %d; for more, call output with id=%s offset=%[1]d", r.next, len(r.pages), r.id)), nil
}
