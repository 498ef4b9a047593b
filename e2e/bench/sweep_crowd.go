package main

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/chromedp/chromedp"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/e2e/browser"
)

// A page is a place after #/, and an element that shows that it has loaded.
type page struct{ name, place, selector string }

// pages loads each afresh in Chromium, if there is one. The processor time leaves out the browser's.
func (s *sweep) pages(pages ...page) {
	chromium, err := exec.LookPath(browser.Program)
	if err != nil {
		return
	}
	tab, stop, err := browser.Start(chromium, s.newFolder())
	check(err)
	defer stop()
	load := func(address, selector string) {
		check(chromedp.Do(tab, chromedp.Navigate(address)))
		must(chromedp.Run(tab, chromedp.Evaluate[chromedp.Void](fmt.Sprintf(pageWatch, selector))))
		must(chromedp.Run(tab, chromedp.Evaluate[chromedp.Void]("drawn", chromedp.EvalAwaitPromise)))
	}
	load(must(s.person.PageCode(context.Background())).Link, ".inbox")
	for _, p := range pages {
		check(chromedp.Do(tab, chromedp.Navigate("about:blank")))
		s.once("the page: "+p.name, cost{}, func() { load(s.person.URL()+"/#/"+p.place, p.selector) })
	}
}

// crowd has 5 workspaces, 20 cards that wait and 100 rules at the usual size.
func crowd(s *sweep) {
	ctx := context.Background()
	s.project = s.fewFiles()
	down := s.up()
	defer func() { down() }()
	s.once("add 100 rules", cost{}, func() {
		for i := range 100 * s.scale {
			must(s.person.AddRule(ctx, wire.NewRule{Project: s.project, Effect: []wire.RuleEffect{"allow", "deny"}[i%2], Pattern: fmt.Sprint("make target", i)}))
		}
	})
	var turns []wire.Turn
	s.once("make 5 workspaces with turns", cost{}, func() {
		for range 5 * s.scale {
			turns = append(turns, s.turn(wire.NewWorkspace{Level: wire.LevelAsk}, wire.Grants{}))
		}
	})
	s.once("raise 20 cards", cost{}, func() {
		for i := range 4 * len(turns) {
			s.request(turns[i/4].Token, "POST /v1/commands", fields{"command": fmt.Sprint("touch new", i), "wait": false})()
		}
	})
	s.often("a command", cost{}, execute(s.person.WithToken(turns[0].Token), plainLine))
	s.often("explain, by HTTP", cost{}, s.request(s.key, "POST /v1/explanations", fields{"project": s.project, "command": "make all"}))
	reports := [][2]string{{"status", "status"}, {"workspaces", "workspaces"}, {"cards", "cards?state=pending"}, {"rules", "rules?project=" + s.project}, {"log", "commands"}}
	for _, r := range reports {
		s.asked(cost{}, "GET /v1/"+r[1], nil, r[0])
	}
	s.pages(page{"the inbox", "", "[data-card] [data-answer]"}, page{"workspaces", "workspaces", "[data-workspace]"},
		page{"a timeline", "workspaces/" + turns[0].Workspace, "[data-command]"}, page{"settings", "settings", "[data-rule]"})
	cards := must(s.person.Cards(ctx, wire.CardQuery{State: wire.CardPending, Limit: 1000})).Items
	s.once("a card with its trial run", cost{}, s.cli("cards", cards[0].ID))
	s.once("approve", cost{}, s.cli("approve", cards[0].ID))
	s.once("deny the rest, by HTTP", cost{}, func() {
		for _, card := range cards[1:] {
			must(s.person.Decide(ctx, card.ID, wire.CardDecision{Answer: wire.AnswerDeny}))
		}
	})
	s.once("down", cost{}, down)
	for _, r := range reports[1:] {
		s.often(r[0]+", alone", cost{}, s.cli(r[0]))
	}
	s.often("explain, alone", cost{}, s.cli("explain", "--", "make all"))
	s.often("run, alone", cost{}, s.cli("run", "--", "true"))
	s.often("gc, alone", cost{}, s.cli("gc"))
	s.once("up", cost{}, func() { down = s.up() })
}
