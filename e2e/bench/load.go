package main

import (
	"context"
	"database/sql"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	_ "modernc.org/sqlite" // to fill a record

	"github.com/koloni-dev/koloni/api/wire"
)

// floodOfRequests has another agent keep 200 commands under way.
func (k *installation) floodOfRequests(project string) (stop func()) {
	work := k.agent(project, programLine)
	var stopped atomic.Bool
	var flooding sync.WaitGroup
	for range 200 {
		flooding.Go(func() {
			for !stopped.Load() {
				work()
			}
		})
	}
	return func() {
		stopped.Store(true)
		flooding.Wait()
	}
}

// besideAFlood compares an agent's commands with and without it, and does the same for bubblewrap, which the flood slows only by keeping the machine busy.
func besideAFlood(flood func(k *installation, project string) (stop func())) func(*bench) string {
	return func(b *bench) string {
		k, project := b.install(), b.smallProject()
		defer k.up()()
		agent, peer := k.agent(project, programLine), bubblewrap(project, programLine)
		calm, peerCalm := medianTimes(b.samples/4, agent, peer)
		defer flood(k, project)()
		flooded, peerFlooded := medianTimes(b.samples/4, agent, peer)
		return fmt.Sprintf("%s; bubblewrap beside it %s", ratio(flooded, calm), ratio(peerFlooded, peerCalm))
	}
}

// A veteran is an installation with one workspace whose turn is over, and which owns half of any filling.
type veteran struct {
	*installation
	project, workspace, turn, command string
}

func (b *bench) newVeteran(commands int) veteran {
	ctx, h := context.Background(), veteran{installation: b.install(), project: b.smallProject()}
	down := h.up()
	ran := must(h.newTurn(h.project).Execute(ctx, wire.NewCommand{Command: plainLine}))
	h.workspace, h.turn, h.command = ran.Workspace, ran.Turn, ran.ID
	down()

	// The older half is of that one turn, and the rest of 500 workspaces in another project. A tenth have a card.
	db := must(sql.Open("sqlite", h.home+"/state/record.db?_pragma=cache_size(-200000)&_synchronous=OFF"))
	must(db.Exec(`WITH RECURSIVE n(i) AS (SELECT 0 WHERE ?1 > 0 UNION ALL SELECT i+1 FROM n WHERE i+1 < ?1)
		INSERT INTO commands SELECT format('%s%011d', ?2, i),
			iif(i < ?1/2, ?3, format('ws_%016d', i/1000)), iif(i < ?1/2, ?4, format('turn_%s%011d', substr(?2, 5), i/10*10)), iif(i < ?1/2, ?5, '/srv/other'),
			0, ?6, NULL, 'done', 0, 1.5, 30, 0, 0, '', '', '', ?5, 'command', 'level', '', '', 'go test ./part' || i, 'ok  example.com/part 0.01s', '' FROM n`,
		commands, ran.ID[:len("cmd_")+5], h.workspace, h.turn, h.project, time.Now().UnixNano()))
	must(db.Exec(`INSERT OR IGNORE INTO turns SELECT turn, workspace, NULL, 0, started_at, started_at, started_at, NULL FROM commands WHERE rowid % 10 = 0;
		INSERT INTO cards SELECT 'card' || substr(id, 4), project, workspace, turn, 'command', 'allowed', json_object('id', 'card' || substr(id, 4)), command, '', '' FROM commands WHERE rowid % 10 = 0`))
	check(db.Close())
	return h
}

func (h veteran) cli(args ...string) subject {
	return func() {
		cmd := exec.Command(h.binary, args...)
		cmd.Dir, cmd.Env = h.project, h.env
		must(cmd.Output())
	}
}

// A use is something that could slow as the record grows.
type use struct {
	name string
	do   subject
}

func (h veteran) usesAlone() []use {
	return []use{
		{"up and down", func() { h.up()() }},
		{"run", h.run(h.project)},
		{"log", h.cli("log")},
		{"log --all", h.cli("log", "--all")},
		{"log --workspace", h.cli("log", "--workspace", h.workspace)},
		{"log --turn", h.cli("log", "--turn", h.turn)},
		{"log ID", h.cli("log", h.command)},
		{"gc", h.cli("gc")},
	}
}

func (h veteran) usesOfController() []use {
	ctx := context.Background()
	key := h.person.WithToken(must(h.person.CreateKey(ctx, wire.NewKey{Name: "two", Role: wire.RoleViewer, Projects: []string{h.project, h.smallProject()}})).Key)
	cards := func(q wire.CardQuery) subject {
		q.Limit = 20
		return func() { must(h.person.Cards(ctx, q)) }
	}
	return []use{
		{"a command", h.agent(h.project, plainLine)},
		{"status", h.cli("status")},
		{"workspaces", func() { must(h.person.Workspaces(ctx, "", 0)) }},
		{"turns", func() { must(h.person.Turns(ctx, h.workspace, "", 0)) }},
		{"a turn's refusals", func() { must(h.person.EndTurn(ctx, h.turn)) }},
		{"a key's commands", func() { must(key.Commands(ctx, wire.CommandQuery{Limit: 20})) }},
		{"a key's cards", func() { must(key.Cards(ctx, wire.CardQuery{Limit: 20})) }},
		{"pending cards", cards(wire.CardQuery{State: wire.CardPending, Workspace: h.workspace})},
		{"allowed cards", cards(wire.CardQuery{State: wire.CardAllowed})},
		{"a project's cards", cards(wire.CardQuery{Project: h.project})},
		{"a project's allowed cards", cards(wire.CardQuery{Project: h.project, State: wire.CardAllowed})},
		{"a turn's cards", cards(wire.CardQuery{Turn: h.turn})},
		{"resuming events", func() {
			events := must(h.person.Events(ctx, 1))
			must(events.Next())
			check(events.Close())
		}},
		{"making and deleting a workspace", func() {
			made := must(h.person.CreateWorkspace(ctx, wire.NewWorkspace{Project: h.project, InPlace: true}))
			check(h.person.DeleteWorkspace(ctx, made.ID))
		}},
	}
}

// largeRecord gives each use's median in milliseconds.
func (b *bench) largeRecord() string {
	full, empty := b.newVeteran(1_000_000), b.newVeteran(0)
	var results []string
	compare := func(ours, theirs []use) {
		for i, u := range ours {
			fullMS, emptyMS := medianTimes(max(b.samples/20, 3), u.do, theirs[i].do)
			results = append(results, fmt.Sprintf("%s %.1f against %.1f", u.name, fullMS, emptyMS))
		}
	}
	compare(full.usesAlone(), empty.usesAlone())
	defer full.up()()
	defer empty.up()()
	compare(full.usesOfController(), empty.usesOfController())
	return "in ms: " + strings.Join(results, "; ")
}
