package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const countRun = `{"command": "echo -n x >>runs"}`

func TestRetriesRunOnce(t *testing.T) {
	f := newFixture(t)
	turn, _ := f.newTurn()
	answers := make([]answer, 8)
	var all sync.WaitGroup
	for i := range answers {
		all.Go(func() {
			answers[i] = f.send(turn.Token, "POST /v1/commands", `{"command": "echo -n x >>runs; sleep 0.1"}`, "Idempotency-Key: k")
		})
	}
	all.Wait()
	for _, a := range answers {
		if a.status != http.StatusOK || a.body != answers[0].body || a.header.Get("Content-Type") != "application/json" {
			t.Errorf("got %+v beside %+v", a, answers[0])
		}
	}
	wantProblem(t, "another body", f.send(turn.Token, "POST /v1/commands", countRun, "Idempotency-Key: k"), http.StatusConflict, "different request")
	if runs := f.file("runs"); runs != "x" {
		t.Errorf("it ran %d times", len(runs))
	}
}

func TestKeysBelongToTheirCaller(t *testing.T) {
	f := newFixture(t)
	one, _ := f.newTurn()
	two, _ := f.newTurn()
	for _, token := range []string{one.Token, two.Token, one.Token, two.Token} {
		f.send(token, "POST /v1/commands", countRun, "Idempotency-Key: k")
	}
	if runs := f.file("runs"); runs != "xx" {
		t.Errorf("two callers ran it %d times", len(runs))
	}
}

func TestARetryAfterADroppedConnectionGetsTheReply(t *testing.T) {
	f := newFixture(t)
	_, agent := f.newTurn()
	command := wire.NewCommand{Command: "echo -n x >>runs; until test -e go; do sleep 0.01; done; echo finished"}
	keyed := client.WithIdempotencyKey(t.Context(), "k")
	ctx, drop := context.WithCancel(keyed)
	go func() { _, _ = agent.Execute(ctx, command) }()
	eventually(t, "it has started", func() bool { return f.file("runs") != "" })
	drop()
	time.Sleep(100 * time.Millisecond) // for a wrong cancellation to strike
	must(t, os.WriteFile(filepath.Join(f.project, "go"), nil, 0o644))
	result, err := agent.Execute(keyed, command)
	if err != nil || result.Stdout != "finished\n" || f.file("runs") != "x" {
		t.Errorf("got %+v, %v, after %q", result, err, f.file("runs"))
	}
}

func TestAFullLedgerNeverRunsTwice(t *testing.T) {
	f := newFixture(t, func(s *server) { s.retries.maxBytes, s.retries.maxKeys = 1, 3 })
	turn, _ := f.newTurn()
	send := func(key int) answer {
		return f.send(turn.Token, "POST /v1/commands", countRun, fmt.Sprint("Idempotency-Key: ", key))
	}
	for key := range 3 {
		send(key)
	}
	wantProblem(t, "a forgotten reply", send(0), http.StatusConflict, "GET /v1/commands")
	wantProblem(t, "a key too many", send(3), http.StatusTooManyRequests, "new turn")
	if a := send(2); a.status != http.StatusOK || a.header.Get("Idempotent-Replayed") != "true" {
		t.Errorf("the newest reply is %+v", a)
	}
	if runs := f.file("runs"); runs != "xxx" {
		t.Errorf("three commands ran %d times", len(runs))
	}
}

func TestARunIsNotRepeated(t *testing.T) {
	f := newFixture(t)
	ctx := client.WithIdempotencyKey(t.Context(), "k")
	run, err := f.person.Run(ctx, f.shellRun("echo -n x >>runs"), client.Streams{})
	must(t, err)
	_, err = run.Wait()
	must(t, err)
	if _, err := f.person.Run(ctx, f.shellRun("echo -n x >>runs"), client.Streams{}); !errors.Is(err, fault.Conflict) || f.file("runs") != "x" {
		t.Errorf("the retry gave %v, after %q", err, f.file("runs"))
	}
}

func TestTheLedgerLetsGoOfWhatCannotBeRetried(t *testing.T) {
	l := newLedger(func() map[string]bool { return map[string]bool{"live": true} })
	l.maxKeys = 1
	use := func(turn, key string, status int) (first bool) {
		t.Helper()
		a, first, err := l.begin(owner{turn, turn}, digestOf(key, nil), digest{})
		must(t, err)
		if first {
			l.finish(a, &keptReply{status: status, body: []byte(strings.Repeat("x", 100))})
			a.began = a.began.Add(-2 * leastKeyLife)
		}
		return first
	}
	if !use("live", "k", http.StatusTooManyRequests) || !use("live", "k", http.StatusOK) {
		t.Error("a request that was told to wait cannot be retried")
	}
	use("ended", "k", http.StatusOK)
	use("", "old", http.StatusOK)
	use("", "new", http.StatusOK)
	if l.keys[owner{"ended", "ended"}] != nil || use("live", "k", http.StatusOK) {
		t.Errorf("the ledger holds %v", l.keys)
	}
}
