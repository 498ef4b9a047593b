package native

import (
	"errors"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
)

func TestAViewOfAFolderWithMountsIsRefusedWithTheCause(t *testing.T) {
	testenv.Containers(t)
	_, err := enginetest.NewFixture(t, New()).Space.CopyOnWrite(t.Context(), "/dev")
	if !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "mounted inside it") {
		t.Errorf("got %v", err)
	}
}
