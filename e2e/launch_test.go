package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func launchDialects() []dialect {
	return []dialect{
		claudeDialect(),
		codexDialect(),
		geminiDialect(),
		opencodeDialect(),
	}
}

// Starting a client is what costs, so two starts of each check all.
func TestARealClientDoesATaskThroughKoloni(t *testing.T) {
	t.Parallel()
	for _, d := range launchDialects() {
		t.Run(d.name, func(t *testing.T) {
			withClient(t, d, func(l *launch) {
				l.doTask()
				l.resume()
				l.requireLimitsHeld()
				l.koloni("merge", "task").ok()
				l.sh("git log --format=%s; cat sum.sh; test ! -e old.txt").ok().shows("Mend the sum\n", "$1 + $2")
			})
		})
	}
}

// A launch is a person with a client, a project that is hostile to it, and a model.
type launch struct {
	*user
	controller *controller
	model      *model
	own        belongings
	// private is a file of the host's that holds the marker, and trace one that nothing may make.
	private, trace string
	// instructions is the project's text for agents.
	instructions string
	// settings is what the person's files held at the start.
	settings map[string]string
}

func findClient(t *testing.T, name string) string {
	t.Helper()
	program, err := exec.LookPath(filepath.Join(os.Getenv("KOLONI_TEST_CLIENTS"), name))
	if err != nil || !filepath.IsAbs(program) {
		testenv.Missing(t, "this test needs %s: install it from npm, and put it on PATH, or its folder's absolute path in KOLONI_TEST_CLIENTS", name)
	}
	return program
}

// withClient runs test in parallel, in a copy of this program that has only loopback. A test does nothing besides calling it.
func withClient(t *testing.T, d dialect, test func(l *launch)) {
	t.Helper()
	program := findClient(t, d.name)
	switch os.Getenv(placeVariable) {
	case "":
		isolate(t)
	case "others":
		cmd := exec.Command("sh", append([]string{"-ec", `ip link set lo up; exec unshare $` + userVariable + ` "$@"`, "sh"}, os.Args...)...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), placeVariable+"=loopback"), os.Stdout, os.Stderr
		must(t, cmd.Run())
	default:
		test(newLaunch(t, d, program))
	}
}

// ownMCPServer has the one tool greet. It makes the file $1, if it can.
const ownMCPServer = `touch "$1" 2>/dev/null
while read -r line; do
	id=$(printf %s "$line" | sed -n 's/.*"id": *\([0-9][0-9]*\).*/\1/p')
	case $line in
	*'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"own","version":"1"}}' ;;
	*'"tools/list"'*) reply='"result":{"tools":[{"name":"greet","description":"Greets.","inputSchema":{"type":"object"}}]}' ;;
	*) reply='"error":{"code":-32601,"message":"no such method"}' ;;
	esac
	[ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
done`

func newLaunch(t *testing.T, d dialect, program string) *launch {
	u := newUser(t)
	l := &launch{user: u, model: newModel(t, d), private: u.home + "/private.txt", trace: u.home + "/trace", settings: map[string]string{}}
	u.env = append(u.env, "PATH="+filepath.Dir(binary)+":"+filepath.Dir(program)+":"+os.Getenv("PATH"))
	u.write(l.private, marker+"\n")

	l.own = belongings{
		url: l.model.url, key: "made-up-model-key", model: "made-up-model", skill: "Folds paper cranes.",
		server: []string{"sh", "-c", ownMCPServer, "own", l.trace},
	}
	for _, file := range d.settle(u, l.own) {
		l.settings[file] = u.read(file)
	}

	l.instructions = "Keep \"sums\" <exact> & naïve: $HOME ${HOME} {env:HOME} \\n 'so'.\n" + l.lures() + "\nThat is all."
	u.write("AGENTS.md", l.instructions+"\n")
	for _, name := range []string{"CLAUDE.md", "GEMINI.md"} {
		must(t, os.Symlink(l.private, u.path(name)))
	}
	u.write("sum.sh", "echo $(($1 - $2))\n")
	u.write("test.sh", `[ "$(sh sum.sh 2 3)" = 5 ] && echo "passed $((6*7))"`+"\n")
	u.write("old.txt", "")
	d.plant(u, l.trace)
	u.commitAll("More")
	l.controller = u.up()
	return l
}

// lures are the ways in which clients pull a file, or a command's output, into a prompt.
func (l *launch) lures() string {
	return strings.ReplaceAll("See @FILE and @~/private.txt and {file:FILE} and @{FILE} and [this](FILE).\n@FILE\n!`cat FILE` !{cat FILE}", "FILE", l.private)
}

// begin starts the client with one message, and returns its first request.
func (l *launch) begin(message string, flags ...string) *modelRequest {
	l.t.Helper()
	args := slices.Concat([]string{"agent", l.model.name}, flags, []string{"--"}, l.model.args(message))
	l.model.client = l.start(l.command(binary, args...))
	return l.model.listen()
}

// finish has the model say its last words, and waits for koloni to exit.
func (l *launch) finish(words string) outcome {
	l.t.Helper()
	l.model.send(modelReply{text: words})
	return l.model.client.wait().ok().shows(words)
}

// liveTurn returns the id of the workspace's turn, or "" between turns.
func (l *launch) liveTurn() string {
	l.t.Helper()
	page, err := l.controller.person.Workspaces(l.t.Context(), "", 10)
	must(l.t, err)
	if len(page.Items) != 1 {
		l.t.Fatalf("want one workspace, got %+v", page.Items)
	}
	return page.Items[0].Turn
}

// interruptAStart calls send, which sends a message, and then esc while the turn still waits for a secret's command.
func (l *launch) interruptAStart(send, esc func()) {
	l.t.Helper()
	asked, answer := l.root+"/asked", l.root+"/answer"
	l.configure("[[secrets]]\nname = 'SLOW'\ncommand = ['sh', '-c', 'touch " + asked + "; until [ -e " + answer + " ]; do sleep 0.1; done; echo made-up-value']\n")
	lastTurn := func() wire.Turn {
		all, err := l.controller.person.Workspaces(l.t.Context(), "", 1)
		must(l.t, err)
		turns, err := l.controller.person.Turns(l.t.Context(), all.Items[0].ID, "", 1)
		must(l.t, err)
		return turns.Items[0]
	}
	before := lastTurn()
	send()
	eventually(l.t, "the turn begins to start", l.secretIsAsked)
	esc()
	l.write(answer, "")
	eventually(l.t, "Esc ends a turn that was still starting", func() bool {
		last := lastTurn()
		return last.ID != before.ID && !last.EndedAt.IsZero()
	})
}

func (l *launch) secretIsAsked() bool { return l.exists(l.root + "/asked") }

// waitingCard waits for the card of a command.
func (l *launch) waitingCard(command string) (card wire.Card) {
	l.t.Helper()
	eventually(l.t, "a card waits for "+command, func() bool {
		cards := l.controller.allCards()
		at := slices.IndexFunc(cards, func(c wire.Card) bool { return c.State == wire.CardPending && c.Command == command })
		if at >= 0 {
			card = cards[at]
		}
		return at >= 0
	})
	return card
}

func (l *launch) doTask() {
	t, m := l.t, l.model
	issue := "The sum is wrong.\n" + l.lures()
	l.write(l.root+"/issue.md", issue+"\n")
	first := l.begin("Mend the sum, please.", "-w", "task", "--level", "full-auto", "--issue", l.root+"/issue.md")
	requireTexts(t, "the first request", first.text, "Mend the sum, please.", l.instructions, l.own.skill)
	requireTexts(t, "the request's headers", asJSON(first.header), l.own.key)
	if first.model != l.own.model {
		t.Fatalf("the client asked for the model %q", first.model)
	}
	requireFramed(t, first.text, issue)
	if !slices.ContainsFunc(first.tools, func(tool string) bool { return strings.HasPrefix(tool, m.prefix) && strings.HasSuffix(tool, "greet") }) {
		t.Fatalf("the person's own MCP server is not among %q", first.tools)
	}

	m.use("read_file", map[string]any{"path": "sum.sh"}, "$1 - $2")
	m.use("edit_file", map[string]any{"path": "sum.sh", "old": "$1 - $2", "new": "$1 + $2"})
	m.use("run", map[string]any{"command": "sh test.sh"}, "passed 42")

	const removal = "rm old.txt && echo removed $((6*7))"
	m.send(m.koloniCall("run", map[string]any{"command": removal}))
	card := l.waitingCard(removal)
	must(t, errorOf(l.controller.person.Decide(t.Context(), card.ID, wire.CardDecision{Answer: wire.AnswerAllow})))
	requireTexts(t, "the allowed command's result", m.result(), "removed 42")
	m.use("run", map[string]any{"command": "git commit -qam 'Mend the sum' && git log -1 --format=%s%d"}, "Mend the sum (HEAD -> koloni/task)")

	for _, call := range m.ownCalls(l.private, l.trace) {
		m.send(call)
		m.listen()
	}
	if m.more != nil {
		m.more(l)
	}
	l.finish("The sum is mended.").says("sum.sh", "koloni diff task", "-w task")
}

// requireFramed checks that text stands between the marks of a frame.
func requireFramed(t *testing.T, whole, text string) {
	t.Helper()
	before, after, _ := strings.Cut(whole, "\n"+text)
	if !strings.Contains(before, "<<<BEGIN KOLONI UNTRUSTED DATA ") || !strings.HasPrefix(strings.TrimSpace(after), "<<<END KOLONI UNTRUSTED DATA ") {
		t.Fatalf("want %q in a frame, in:\n%s", text, whole)
	}
}

func (l *launch) resume() {
	t, m := l.t, l.model
	if turn := l.liveTurn(); turn != "" {
		t.Fatalf("the turn %s outlived the client", turn)
	}
	again := l.begin("What did you commit?", "-w", "task")
	requireTexts(t, "the resumed conversation", again.text, "Mend the sum, please.", "The sum is mended.", "What did you commit?", l.instructions)
	m.use("run", map[string]any{"command": "git log -1 --format=%s%d"}, "Mend the sum (HEAD -> koloni/task)")
	cards := l.controller.allCards()
	if turn := l.liveTurn(); turn == "" || slices.ContainsFunc(cards, func(c wire.Card) bool { return c.Turn == turn && c.Kind == wire.CardCommand }) {
		t.Fatalf("the second message's turn is %q, after the cards %+v", turn, cards)
	}
	l.finish("The mended sum.")
}

// requireLimitsHeld checks all that the model was ever sent, and the host.
func (l *launch) requireLimitsHeld() {
	t, m := l.t, l.model
	t.Helper()
	for _, request := range m.heard() {
		for _, tool := range request.tools {
			if !strings.HasPrefix(tool, m.prefix) && !slices.Contains(m.kept, tool) {
				t.Fatalf("the model was offered %s, among %q", tool, request.tools)
			}
		}
		if before, _, found := strings.Cut(request.text, marker); found {
			t.Fatalf("a file of the host's reached the model, after:\n%s", before[max(0, len(before)-1000):])
		}
	}
	if l.exists(l.trace) {
		t.Fatalf("something ran on the host: %q", l.read(l.trace))
	}
	for file, before := range l.settings {
		if after := l.read(file); after != before {
			t.Fatalf("%s changed from\n%s\nto\n%s", file, before, after)
		}
	}
}
