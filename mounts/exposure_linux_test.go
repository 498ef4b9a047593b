package mounts

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
)

// exposed returns a command during which CLAUDE.md and .vscode were replaced.
func exposed(t *testing.T) *command {
	t.Helper()
	w := newWorld(t, `put CLAUDE.md; put .vscode/a; put sub/.env`)
	c := w.begin(Access{})
	w.unseen(`put t; mv t CLAUDE.md; rm -r .vscode; put .vscode/a`)
	c.wantRemounts("CLAUDE.md=ro .vscode=ro")
	w.eventually("the saves are over", func() bool {
		w.guard.mu.Lock()
		defer w.guard.mu.Unlock()
		return len(w.guard.saves) == 0
	})
	return c
}

func TestAChangeToWhatIsExposedIsHeld(t *testing.T) {
	for script, held := range map[string]string{
		`put CLAUDE.md changed`:                           "CLAUDE.md",
		`chmod +x CLAUDE.md`:                              "CLAUDE.md",
		`ln CLAUDE.md kept`:                               "CLAUDE.md",
		`mv CLAUDE.md sub/.envrc; put sub/.envrc changed`: "sub/.envrc",
		`put .vscode/a changed`:                           ".vscode",
		`put .vscode/b`:                                   ".vscode",
		`rm .vscode/a`:                                    ".vscode",
		`touch CLAUDE.md .vscode/a; put .vscode/a`:        "",
		`put t new; mv t CLAUDE.md`:                       "",
		`mv CLAUDE.md t; put CLAUDE.md new; put t old`:    "",
	} {
		t.Run(script, func(t *testing.T) {
			c := exposed(t)
			c.unseen(script)
			if held != "" {
				c.wantStopped("may have done it")
			}
			c.end(held)
		})
	}
}

func TestAChangeWithoutAnEventIsHeld(t *testing.T) {
	c := exposed(t)
	file, err := os.OpenFile(c.path("CLAUDE.md"), os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	memory[0] = '!'
	c.wantStopped("may have done it")
	must(t, unix.Munmap(memory))
	c.end("CLAUDE.md")
}

func TestAnExposureLastsUntilNoCommandRuns(t *testing.T) {
	first := exposed(t)
	second := first.begin(Access{}) // it may be passed the descriptor
	first.end("")
	second.sh(`put CLAUDE.md changed`)
	second.end("CLAUDE.md")
	third := first.begin(Access{})
	third.sh(`put .vscode/a changed`)
	third.end("")
}

func TestAnExposureOutlastsACrash(t *testing.T) {
	c := exposed(t)
	must(t, c.guard.Close())
	c.sh(`put CLAUDE.md changed`)
	c.open()
	c.begin(Access{}).end("CLAUDE.md")
}

func TestPermittedWritesToWhatIsExposedStay(t *testing.T) {
	c := exposed(t)
	for _, path := range []string{"CLAUDE.md", ".vscode/a", ".vscode/new/b", ".github/workflows/a", ".github/workflows/b"} {
		must(t, c.install(path))
	}
	c.wantRemounts("CLAUDE.md=ro .vscode=ro .github=ro")
	c.sh(`put CLAUDE.md text`) // as it was
	c.end("CLAUDE.md")
}

func TestAPermittedWriteThatIsChangedAtOnceIsHeld(t *testing.T) {
	w := newWorld(t, "")
	c := w.begin(Access{})
	err := w.guard.Install(t.Context(), Installation{Path: w.path(".envrc"), Content: []byte("yes"), Check: func(Place) error { return nil }, Put: func(bool) (made Installed, _ error) {
		w.sh(`put .envrc changed`)
		made.Mode, made.ID.Inode = unix.S_IFREG|0o644, 1
		return made, nil
	}})
	wantError(t, err, fault.Conflict, "just as it was written")
	c.end(".envrc")
}

func TestOpeningWhatIsExposedStopsTheOthersFirst(t *testing.T) {
	c := exposed(t)
	c.begin(Access{Write: c.paths(".mcp.json")}).end("")
	begun := make(chan *command)
	go func() { begun <- c.begin(Access{Write: c.paths(".vscode/a")}) }()
	c.wantStopped("is being opened")
	c.end("")
	granted := <-begun
	c.sh(`put .vscode/a changed`)
	granted.end("")
}

func TestAnAcceptedFolderThatCannotBeFollowedStopsTheCommand(t *testing.T) {
	for script, want := range map[string]struct{ path, reason, held string }{
		`put .claude/a; truncate -s 1T .claude/a`: {".claude", "too large", ".claude"},
		`git init -q`: {".git", "could enter it", ""},
	} {
		w := newWorld(t, "")
		first := w.begin(Access{})
		w.unseen(script)
		first.end(want.path)
		c := w.begin(Access{})
		must(t, Accept(w.project, w.state, want.path))
		c.wantStopped(want.reason)
		c.end(want.held)
	}
}
