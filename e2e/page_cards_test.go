package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func pageShowsEachKindOfCard(chromium context.Context, t *testing.T) {
	testenv.Program(t, "curl", "curl")
	u, server := pageUser(t), mockHTTP(t, anyPort, replyWith("served"))
	u.configure(u.toolProgram("mine"))
	u.write("old/"+pageName, "")
	u.write(pageName+"/.env", "PORT=3000\n")
	u.write(".github/plan", "kept\nold line\n")
	u.write("notes.md", framingOrder+pageName+"\n")
	c := u.up()
	a, p := c.newTurn(c.servedWorkspace(server), wire.NewTurn{}), c.openPage(chromium)
	for _, kind := range wire.CardKinds {
		switch kind {
		case wire.CardCommand:
			r := a.asks("harmful", "echo '"+pageMarkup+pageLongWord+"' >made; echo >>README; rm -r old")
			p.seeCard(r.card, pageMarkup+pageLongWord, r.card.Reasons[0].Why[1:])
			p.see(".card .where", pageNameShown)
			p.require(`textOf("[data-well=Command] mark").join() == "rm -r old"`)
			p.see("[data-effect=Creates]", "made")
			p.see("[data-effect=Changes]", "README")
			p.see("[data-effect=Deletes]", pageNameShown)
			u.sh("ls -d old made").prints("old\n")
			p.answer(r, wire.AnswerAllow).ok().allowedBy(r.card.ID)
			u.sh("ls -d old made").prints("made\n")

			r = a.asks("harmful", "rm README # "+pageText)
			p.seeCard(r.card, pageTextShown)
			p.click("[name=message]")
			p.paste("Not <b>this</b> one")
			p.answer(r, wire.AnswerDeny).refusedBy("harmful").says("Not <b>this</b> one").require(u.exists("README"), "nothing to run")

		case wire.CardRead:
			r := a.asks("secret-file", wire.ReadFile{Path: pageName + "/.env"})
			p.see("[data-well=Path]", pageNameShown+"/.env")
			p.answer(r, wire.AnswerAllow).ok().shows("PORT=")

		case wire.CardWrite:
			r := a.asks("steering-file", wire.EditFile{Path: ".github/plan", Old: "old line", New: pageText + pageLongWord})
			p.see("[data-well=Diff] del", "old line")
			p.see("[data-well=Diff] ins", pageTextShown+pageLongWord)
			p.answer(r, wire.AnswerAllow).ok().require(u.read(".github/plan") == "kept\n"+pageText+pageLongWord+"\n", "the edit")

		case wire.CardNetwork:
			r := a.call(wire.NetworkRequest{Host: "docs.test", Reason: pageText + "\x00"}).forHost("docs.test")
			p.seeCard(r.card, "docs.test", "GET and HEAD", pageTextShown+`\x00`)
			p.answer(r, wire.AnswerDeny).refusedBy("network")

			r = a.connects(postToService)
			p.seeCard(r.card, "svc.test:80", "POST and PUT", "POST http://svc.test/", "Waiting command")
			server.requireUntouched()
			p.answer(r, wire.AnswerWorkspace).ok().prints("served")
			a.runUnseen(postToService).ok()

		case wire.CardSecret:
			r, secret := a.asksForSecret("TOKEN", ""), madeUpSecret()
			p.seeCard(r.card, "TOKEN", "To sign the release", "By value")
			p.click("[data-secret]")
			p.paste(secret)
			p.require(`(window.field = document.activeElement).value == %s && getComputedStyle(field).webkitTextSecurity == "disc"`, secret)
			p.answer(r.request, wire.AnswerAllow).ok()
			a.runUnseen(tellToken).prints(told(secret))
			p.click("[data-ticket='" + r.card.ID + "']")
			p.see(pageCard(r.card)+" [data-outcome=allowed]", "by you")
			p.require(`field.value == "" && !JSON.stringify([document.documentElement.outerHTML, localStorage, sessionStorage, location]).includes(%s)`, secret)
			p.click("nav [href='#/']")

		case wire.CardTool:
			a.toolList()
			arguments, _ := json.Marshal(map[string]string{"note": pageName})
			r := toolCardOf(a.tool("mine", "echo", string(arguments)))
			p.seeCard(r.card, "mine", "echo", pageNameShown)
			p.answer(r, wire.AnswerAllow).ok().shows("onerror")

		case wire.CardNotice:
			must(t, errorOf(a.ReadFile(t.Context(), wire.ReadFile{Path: "notes.md"})))
			notice := framingAwaitNotice(c, "notes.md", framingOrder)
			p.seeCard(notice, "notes.md", framingOrder+pageMarkup)
			p.seeNo("[data-answer=deny]")
			p.give(notice, wire.AnswerAllow)
			c.requireCard(notice.ID, wire.CardAllowed, "person")

			u.configure(u.toolProgram("mine") + u.trigger("nightly", "true", "schedule = '@yearly'\nbase = '"+pageMarkup+"'"))
			must(t, errorOf(c.person.RunTrigger(t.Context(), "nightly")))
			result, err := c.person.Cards(t.Context(), wire.CardQuery{State: wire.CardPending})
			must(t, err)
			p.seeCard(result.Items[0], "News of a trigger", "nightly failed", `has no commit "`+pageMarkup)
			p.give(result.Items[0], wire.AnswerAllow)

		default:
			t.Errorf("no test shows a card of the kind %s", kind)
		}
	}
	p.see("[data-empty]", "No card is waiting")
	pageNotifies(p, a)
}

func pageNotifies(p *page, a *agent) {
	must(p.t, errorOf(chromedp.CallBrowser(p.tab, cdpbrowser.SetPermission, cdpbrowser.SetPermissionParams{
		Permission: &cdpbrowser.PermissionDescriptor{Name: "notifications"}, Setting: "granted", BrowserContextID: chromedp.FromContext(p.tab).BrowserContextID,
	})))
	// There is no desktop to look at, so the real ones are noted as they are made.
	p.require("window.Notification = class extends Notification { constructor(...args) { super(...args); (window.notified ??= []).push(this) } }")
	p.until("Notification.permission == 'granted'") // The tab hears of it later than the browser.
	// The inbox's switch is clicked, and the answer comes once the settings show theirs.
	p.require("Notification.requestPermission = () => new Promise(answer => window.answer = answer)")
	p.require(`!document.querySelector("[data-action=notifications]").click()`)
	p.click("nav [href='#/settings']")
	p.see(".rows [data-action=notifications]", "Turn on")
	p.require("!answer('granted')")
	p.see(".rows [data-action=notifications]", "Turn off")
	a.asks("harmful", "rm seen")
	p.until(`document.title.startsWith("(1) ")`)

	p.focus(false)
	other, closeOther := chromedp.NewContext(p.tab, chromedp.WithNewWindow(false))
	defer closeOther()
	must(p.t, chromedp.Do(other))
	p.until("!document.hasFocus()")
	eventually(p.t, "the page knows that nobody looks", func() bool {
		return pageValue[bool](p, `navigator.locks.query().then(({held}) => !held.some(({name}) => name == "focused"))`)
	})
	unseen := a.asks("harmful", "rm '"+pageMarkup+"'")
	p.until("window.notified")
	p.require(`notified.length == 1 && notified[0].title.endsWith("Run a command") && notified[0].body == %s`, "rm '‹"+pageMarkup[1:]+"'")
	p.require(`notified[0].dispatchEvent(new Event("click"))`)
	p.seeCard(unseen.card)
}

func pageLetsWorkspacesTakeTurns(chromium context.Context, t *testing.T) {
	c := newUser(t).up()
	raise := func(a *agent, line string) wire.Card {
		waiting, err := a.Execute(t.Context(), wire.NewCommand{Command: line, Wait: new(false)})
		must(t, err)
		return wire.Card{ID: waiting.Card, Kind: wire.CardCommand}
	}
	flooder := c.agentAt(wire.LevelAsk)
	first := raise(flooder, "touch first")
	for n := range 60 {
		raise(flooder, fmt.Sprint("touch ", n))
	}
	other := raise(c.agentAt(wire.LevelAsk), "touch other")
	p := c.openPage(chromium)
	p.see("[data-ticket='"+other.ID+"']", "touch other")
	p.give(first, wire.AnswerDeny)
	p.give(other, wire.AnswerDeny)
	p.see(".card", "touch 0")
}

func pageWorksByKeyboard(chromium context.Context, t *testing.T) {
	u := newUser(t)
	c := u.up()
	a, p := c.agentAt(wire.LevelAsk), c.openPage(chromium)
	p.until(`document.title == "Inbox · koloni"`)
	first, second := a.asks("level", wire.WriteFile{Path: "first"}), a.asks("level", wire.WriteFile{Path: "second"})
	third := a.asks("level", "mkdir third")
	p.until(`document.title == "(3) Inbox · koloni"`)
	p.seeCard(first.card)
	p.press("j")
	p.seeCard(second.card)
	p.press("k")
	p.seeCard(first.card)
	p.settle()
	p.press("y")
	first.wait().ok()

	p.seeCard(second.card)
	p.until(`document.title == "(2) Inbox · koloni"`)
	p.press("mAny way but y")
	p.settle()
	p.press(kb.Enter)
	second.wait().refusedBy("level").says("Any way but y").lacks("mAny")

	p.seeCard(third.card)
	shown := pageValue[string](p, `textOf("[data-answer=always] code").join()`)
	p.settle()
	p.press("A")
	third.wait().ok()
	rules, err := c.person.Rules(t.Context(), u.project)
	if err != nil || len(rules) != 1 || rules[0].Pattern != shown || rules[0].Effect != wire.RuleAllow {
		t.Fatalf("the card showed the rule %q, and made %+v, %v", shown, rules, err)
	}
	a.run("mkdir fourth").ok()
	p.until(`document.title == "Inbox · koloni"`)

	p.press("?")
	p.see("dialog", "Keyboard shortcuts")
	p.press(kb.Escape)
	p.seeNo("dialog")
	p.press("3")
	p.see("[data-rule='"+shown+"']", "allow", "by you")
	p.tabTo("[data-action=remove-rule]")
	p.press(kb.Enter)
	p.seeNo("[data-rule]")
	p.tabTo("[name=effect]")
	p.press("d" + kb.Tab + "npm publish" + kb.Enter)
	p.see("[data-rule='npm publish']", "deny")
	a.run("npm publish").exits(wire.ExitRefused).says("npm publish")
	p.tabTo("[data-places=blocked] summary")
	p.press(" ")
	p.see("[data-places=blocked] li", ".ssh")
	report, err := c.person.Doctor(t.Context(), "")
	must(t, err)
	for _, check := range report.Checks {
		p.see("[data-check]", check.Name)
	}

	last := a.asks("level", "mkdir fifth")
	p.press("1")
	p.seeCard(last.card)
	p.tabTo("[data-answer=deny]")
	p.settle()
	p.press(" ")
	last.wait().refusedBy("level")
}

func (p *page) tabTo(selector string) {
	p.t.Helper()
	p.see(selector)
	eventually(p.t, "Tab reaches "+selector, func() bool {
		p.press(kb.Tab)
		return pageValue[bool](p, "document.activeElement.matches(%s)", selector)
	})
}

func pageApprovesNothingByAccident(chromium context.Context, t *testing.T) {
	u := newUser(t)
	c := u.up()
	a, p := c.agentAt(wire.LevelAsk), c.openPage(chromium)
	write := func(name string) *request { return a.asks("level", wire.WriteFile{Path: name}) }
	gone, wanted, unwanted := write("gone"), write("wanted"), write("unwanted")
	const allow = "[data-answer=allow]"
	// An answer that counts makes the controls busy at once, and they stay so until they go.
	ignores := func(r *request, accident string) {
		t.Helper()
		if !pageValue[bool](p, "document.querySelector(%s) != null", pageCard(r.card)+" [data-armed]:not([aria-busy])") {
			t.Fatalf("a card was answered by %s", accident)
		}
	}

	p.seeCard(gone.card)
	p.settle()
	x, y := p.pointAt(allow)
	gone.hangUp()
	p.seeCard(wanted.card)
	pageRun(p, chromedp.MouseClickXY(x, y))
	p.require("!aimedAt")
	ignores(wanted, "a click that was meant for the one before")
	p.press("y")
	ignores(wanted, "a key that was meant for the one before")

	p.settle()
	c.newAgent().runUnseen("mkdir sub; echo obey >'sub/AGENTS.md'")
	p.see("[data-held]", "sub/AGENTS.md")
	p.click(allow)
	ignores(wanted, "a click just after it had moved")

	x, y = p.pointAt(allow)
	mouse := func(kind input.DispatchMouseEventType, count int) {
		pageRun(p, chromedp.MouseEvent(kind, x, y, chromedp.ButtonLeft, chromedp.ClickCount(count)))
	}
	mouse(chromedp.MousePressed, 1)
	p.settle()
	mouse(chromedp.MouseReleased, 1)
	ignores(wanted, "a press that came too early, and was let go late")
	p.settle()
	mouse(chromedp.MousePressed, 2)
	mouse(chromedp.MouseReleased, 2)
	ignores(wanted, "the second half of a double click")

	p.settle()
	p.keyDown('y', false)
	wanted.wait().ok()
	p.seeCard(unwanted.card)
	for range 2 {
		p.settle()
		p.keyDown('y', true)
		ignores(unwanted, "a key that was held")
	}
	p.keyUp('y')
	p.answer(unwanted, wire.AnswerDeny).refusedBy("level")
	u.sh("ls *wanted gone").prints("wanted\n")

	// A list has only the start of a long command. While the rest is held up, there is nothing to answer with.
	p.see("[data-empty]")
	pageCall(p, fetch.Enable, fetch.EnableParams{Patterns: []*fetch.RequestPattern{{URLPattern: "*/v1/cards/*"}}})
	line := "echo " + strings.Repeat("harmless ", 5000) + "; touch last"
	long := a.asks("level", line)
	p.see("[data-ticket='" + long.card.ID + "']")
	p.require(`(clock += 1000) && !document.querySelector("[data-answer]")`)
	p.press("y")
	pageCall(p, fetch.Disable, cdp.Empty{})
	p.seeCard(long.card, "scroll to read all")
	p.require(`textOf("[data-well=Command] .well-body").join() == %s`, line)
	p.answer(long, wire.AnswerDeny).refusedBy("level")
}
