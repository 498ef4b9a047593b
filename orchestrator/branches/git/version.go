package git

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

// oldestMinor is that of 2.34. Before it, update-ref --stdin kept its answers back, so a merge would wait for ever.
const oldestMinor = 34

// Version returns what it calls itself, unless it is too old.
func (p Program) Version() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	// An old one does not know all of a Repo's options.
	cmd := p.At("").Command(ctx)
	cmd.Args = []string{p.Path, "version"}
	out, err := cmd.Output()
	if err != nil {
		return "", fault.Unavailable.Errorf("%s does not run (%w); install git again", p.Path, err)
	}
	said := strings.TrimSpace(string(out))
	var major, minor int
	if _, err := fmt.Sscanf(said, "git version %d.%d", &major, &minor); err != nil || major < 2 || major == 2 && minor < oldestMinor {
		return "", fault.Unavailable.Errorf("branch workspaces need git 2.%d or later, and %s is %.100q; upgrade it", oldestMinor, p.Path, said)
	}
	return said, nil
}
