package overlay

import (
	"testing"
	"time"
)

func TestALayerIsTakenOverFromAMountOnItsWayOut(t *testing.T) {
	dir := t.TempDir()
	claim := func() *Layer {
		l, err := Claim(dir, "/lower")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { l.Release(); l.Mounted.Close() })
		return l
	}
	first := claim()
	if beside := claim(); beside.Dir == first.Dir {
		t.Fatal("two open spaces share a layer")
	}
	first.Release()
	time.AfterFunc(50*time.Millisecond, func() { first.Mounted.Close() })
	if next := claim(); next.Dir != first.Dir {
		t.Errorf("the next space got %s, not the changes in %s", next.Dir, first.Dir)
	}
}
