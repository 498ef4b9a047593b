package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/e2e/browser"
)

const pageCards = 30

// pageWatch makes window.drawn a promise that is kept once an element is in the document and a frame has been drawn.
// A task that a frame's callback queues runs after that frame.
const pageWatch = `window.drawn = new Promise((resolve, reject) => {
	const look = () => document.querySelector(%q) && (observer.disconnect(), requestAnimationFrame(() => setTimeout(resolve)))
	const observer = new MutationObserver(look)
	observer.observe(document, {childList: true, subtree: true})
	setTimeout(() => reject(new Error("the page did not change")), 60000)
	look()
}), null`

// cardOnPage times from the sending of a command until its whole card, with its buttons, is drawn in an empty inbox.
func cardOnPage(flooded bool) func(*bench) string {
	return func(b *bench) string {
		chromium, err := exec.LookPath(browser.Program)
		if err != nil {
			return "skipped: install " + browser.Program
		}
		ctx, k, project := context.Background(), b.install(), b.smallProject()
		defer k.up()()
		tab, stop, err := browser.Start(chromium, b.newFolder())
		check(err)
		defer stop()
		timeUntil := func(selector string, work subject) float64 {
			must(chromedp.Run(tab, chromedp.Evaluate[chromedp.Void](fmt.Sprintf(pageWatch, selector))))
			return timed(func() {
				work()
				must(chromedp.Run(tab, chromedp.Evaluate[chromedp.Void]("drawn", chromedp.EvalAwaitPromise)))
			})
		}
		const emptyInbox = ".inbox [data-empty]"
		check(chromedp.Do(tab, chromedp.Navigate(must(k.person.PageCode(ctx)).Link)))
		timeUntil(emptyInbox, func() {})

		workspace := must(k.person.CreateWorkspace(ctx, wire.NewWorkspace{Project: project, InPlace: true, Level: wire.LevelAsk}))
		agent := k.person.WithToken(must(k.person.StartTurn(ctx, workspace.ID, wire.NewTurn{})).Token)
		if flooded {
			defer k.flood(project)()
		}
		var times []float64
		for range pageCards {
			time.Sleep(4 * pause)
			times = append(times, timeUntil("[data-card] [data-answer]", func() {
				must(agent.Execute(ctx, wire.NewCommand{Command: "touch new", Wait: new(false)}))
			}))
			card := must(k.person.Cards(ctx, wire.CardQuery{State: wire.CardPending})).Items[0]
			timeUntil(emptyInbox, func() { must(k.person.Decide(ctx, card.ID, wire.CardDecision{Answer: wire.AnswerDeny})) })
		}
		return fmt.Sprintf("%.0f ms (the worst of %d took %.0f)", median(times), pageCards, slices.Max(times))
	}
}

// flood has another agent print as fast as it can.
func (k *installation) flood(project string) (stop func()) {
	ctx, agent := context.Background(), k.newTurn(project)
	id := must(agent.Execute(ctx, wire.NewCommand{Command: "yes a line of output", Wait: new(false)})).ID
	return func() {
		if flood := must(agent.Command(ctx, id)); flood.Status != wire.StatusRunning || flood.StdoutBytes == 0 {
			panic("the flood did not last: " + flood.Reason)
		}
		must(agent.StopCommand(ctx, id))
	}
}
