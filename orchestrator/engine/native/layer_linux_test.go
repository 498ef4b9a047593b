package native

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
)

func TestALayerIsTakenOverFromAKeeperOnItsWayOut(t *testing.T) {
	dir := t.TempDir()
	claim := func() *layer {
		l, err := claimLayer(dir)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { l.used.Close(); l.mounted.Close() })
		return l
	}
	first := claim()
	if beside := claim(); beside.dir == first.dir {
		t.Fatal("two open spaces share a layer")
	}
	first.used.Close()
	time.AfterFunc(50*time.Millisecond, func() { first.mounted.Close() })
	if next := claim(); next.dir != first.dir {
		t.Errorf("the next space got %s, not the changes in %s", next.dir, first.dir)
	}
}

func TestAViewOfAFolderWithMountsIsRefusedWithTheCause(t *testing.T) {
	testenv.Containers(t)
	_, err := enginetest.NewFixture(t, New()).Space.CopyOnWrite(t.Context(), "/dev")
	if !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "mounted inside it") {
		t.Errorf("got %v", err)
	}
}
