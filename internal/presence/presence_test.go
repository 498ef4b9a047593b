package presence

import (
	"errors"
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
)

func announce(t *testing.T, state string) *Claim {
	t.Helper()
	claim, err := Acquire(state)
	if err == nil {
		err = claim.Announce("http://127.0.0.1:1", "made-up", "v1.0.0")
	}
	if err != nil {
		t.Fatal(err)
	}
	return claim
}

func TestOneControllerAtATime(t *testing.T) {
	state := t.TempDir()
	claim := announce(t, state)
	watch, err := NewWatch(state)
	if err != nil {
		t.Fatal(err)
	}
	defer watch.Close()

	claim.Withdraw()
	if _, err := Find(state); !errors.Is(err, ErrAbsent) {
		t.Errorf("a controller that is stopping was found: %v", err)
	}
	if _, err := Acquire(state); !errors.Is(err, fault.Conflict) || watch.Gone() {
		t.Errorf("a controller that is stopping counts as gone: %v", err)
	}
	claim.Release()
	if !watch.Gone() {
		t.Error("a controller that has stopped is not gone")
	}
	announce(t, state).Release() // while the watcher still holds its lock
}

func TestADeadControllerIsNotBelieved(t *testing.T) {
	state := t.TempDir()
	claim := announce(t, state)
	claim.lock.Close()
	claim.announcement.Close()
	if found, err := Find(state); !errors.Is(err, ErrAbsent) {
		t.Errorf("found %+v, %v", found, err)
	}
	announce(t, state).Release()
}
