package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestTheExamplesOfAnOrchestratorAndAnApprover(t *testing.T) {
	t.Parallel()
	examples, err := filepath.Abs("../docs/examples")
	must(t, err)
	for language, programs := range map[string]func(*testing.T) (dir, ending string){
		"curl": func(t *testing.T) (string, string) {
			testenv.Program(t, "curl", "curl")
			testenv.Program(t, "jq", "jq")
			return examples, ".sh"
		},
		"python": func(t *testing.T) (string, string) {
			testenv.Program(t, "python3", "python3")
			return examples, ".py"
		},
		"go": func(t *testing.T) (string, string) {
			dir := t.TempDir()
			build := exec.Command(testenv.Program(t, "go", "golang"), "build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir, "../docs/examples/go/...")
			build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), t.Output()
			must(t, build.Run())
			return dir, ""
		},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			dir, ending := programs(t)
			c := u.up()
			keyFor := func(flags ...string) string {
				return strings.TrimSpace(u.koloni(append([]string{"keys", "create", "--project", "."}, flags...)...).ok().stdout)
			}
			orchestrator, approver := keyFor("--role", "orchestrator", "--level", "ask"), keyFor("--role", "approver", "--kind", "command", "--name", "bot")
			start := func(program, key string, args ...string) *process {
				cmd := u.command(filepath.Join(dir, program+ending), args...)
				cmd.Env = append(cmd.Environ(), "KOLONI_URL="+c.url, "KOLONI_KEY="+key)
				return u.start(cmd)
			}

			// The first card waits before the approver starts, and the second comes as an event.
			const listed = `echo "it's made" > made`
			work := start("orchestrator", orchestrator, u.project, "job", listed, "touch other", "cat made")
			eventually(t, "a card waits", func() bool {
				cards, err := c.person.Cards(t.Context(), wire.CardQuery{State: wire.CardPending})
				return err != nil || len(cards.Items) > 0
			})
			bot := start("approver", approver, "make test", listed)
			work.wait().ok().quiet().shows("done: "+listed+"\nrefused: touch other\n", "That is not on the list", "\ndone: cat made\nit's made\n")
			u.koloni("diff", "job").ok().shows("+it's made").lacks("other")
			u.koloni("cards", "--all", "--json").ok().shows(`"answered_by":"key:bot"`)
			u.koloni("status").ok().lacks("turn_")

			start("orchestrator", approver, u.project, "second").wait().fails().says("an orchestrator's key")
			u.koloni("down").ok()
			bot.wait()
		})
	}
}
