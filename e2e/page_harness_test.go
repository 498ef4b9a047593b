package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/storage"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/e2e/browser"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// A start of Chromium costs seconds, so all share one.
func TestPage(t *testing.T) {
	t.Parallel()
	testenv.Containers(t)
	chromium, stop, err := browser.Start(testenv.Program(t, browser.Program, browser.Program), t.TempDir())
	must(t, err)
	t.Cleanup(stop)
	for name, test := range map[string]func(context.Context, *testing.T){
		"signing in":         pageSignsIn,
		"a restart":          pageOutlastsItsController,
		"each kind of card":  pageShowsEachKindOfCard,
		"the keyboard alone": pageWorksByKeyboard,
		"accidents":          pageApprovesNothingByAccident,
		"a flood of cards":   pageLetsWorkspacesTakeTurns,
		"a live workspace":   pageFollowsAWorkspace,
		"a branch":           pageLandsABranch,
		"much work":          pageStaysSmall,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(chromium, t)
		})
	}
}

// pageProbe runs in each document before the page's own scripts.
const pageProbe = `
// The clock by which a card counts as still moves only when a test moves it, so the machine's speed does not matter.
window.clock = 0
performance.now = () => clock

// If the page shifts while a click is on its way, the click is dropped, and the test aims again.
addEventListener("click", event => {
	if (window.aimedAt && event.target.closest(aimedAt)) return aimedAt = ""
	if (window.aimedAt) event.preventDefault(), event.stopImmediatePropagation()
}, true)
window.aim = selector => {
	const element = document.querySelector(aimedAt = selector)
	const middle = ({x, y, width, height}) => [x + width / 2, y + height / 2]
	const point = () => [middle(element.getBoundingClientRect())].find(point => element.contains(document.elementFromPoint(...point)))
	return element && (point() ?? (element.scrollIntoView({block: "center"}), point()))
}

window.textOf = selector => [...document.querySelectorAll(selector)].filter(element => element.checkVisibility()).map(element => element.textContent)

// harm says how text has become more than text, if it has.
window.harm = () => {
	const planted = document.querySelector("body :is(script, style, iframe, [onerror], [onclick], img:not(.brand img), a[href]:not([href^='#/'], [data-result] a))")
	const unseen = /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069]/.exec(document.documentElement.outerHTML)
	const {scrollWidth, clientWidth} = document.documentElement
	return planted?.outerHTML ?? (unseen ? JSON.stringify(unseen.input.slice(unseen.index - 80, unseen.index + 20)) : scrollWidth > clientWidth ? "the page is wider than its window" : "")
}`

// A page is a tab in a browser profile of its own. Its test fails at a console error, a broken policy,
// a dialog of the browser's, a cookie, or a request to another origin.
type page struct {
	*controller
	tab context.Context

	mu sync.Mutex
	// complaints that hold one of excuses are those that the test provokes.
	complaints, excuses []string
	// keys are those that it has sent.
	keys map[string]bool
}

// newPage returns a blank one.
func (c *controller) newPage(chromium context.Context) *page {
	c.t.Helper()
	p := &page{controller: c, keys: map[string]bool{}}
	tab, closeTab := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext(), chromedp.WithListener(p.hear))
	p.tab = tab
	c.t.Cleanup(func() {
		defer closeTab()
		jar, err := chromedp.CallBrowser(tab, storage.GetCookies, storage.GetCookiesParams{BrowserContextID: chromedp.FromContext(tab).BrowserContextID})
		if unexcused := p.unexcused(); err != nil || len(jar.Cookies)+len(unexcused) > 0 {
			c.t.Errorf("the browser has %d cookies (%v), and these complaints:\n%s", len(jar.Cookies), err, strings.Join(unexcused, "\n"))
		}
	})
	must(c.t, chromedp.Do(tab))
	pageCall(p, cdppage.AddScriptToEvaluateOnNewDocument, cdppage.AddScriptToEvaluateOnNewDocumentParams{Source: pageProbe})
	// With no GPU, a spinner keeps a core busy.
	pageCall(p, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-reduced-motion", Value: "reduce"}}})
	p.focus(true)
	return p
}

// openPage signs a new one in, as a person does.
func (c *controller) openPage(chromium context.Context, args ...string) *page {
	c.t.Helper()
	p := c.newPage(chromium)
	p.visit(c.pageLink(args...))
	p.see("[data-connection=live]")
	return p
}

func (c *controller) pageLink(args ...string) string {
	c.t.Helper()
	return strings.TrimSpace(c.user.koloni(append([]string{"open", "--no-browser"}, args...)...).ok().stdout)
}

func (p *page) hear(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	complain := func(parts ...any) { p.complaints = append(p.complaints, fmt.Sprintln(parts...)) }
	switch e := event.(type) {
	case *cdplog.EventEntryAdded:
		if e.Entry.Level == "error" || e.Entry.Source == "security" {
			complain(e.Entry.Text, e.Entry.URL)
		}
	case *runtime.EventConsoleAPICalled:
		complain("the page wrote to the console:", e.Type)
	case *runtime.EventExceptionThrown:
		complain(&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails})
	case *cdppage.EventJavascriptDialogOpening:
		complain("a dialog:", e.Message)
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(e.Request.URL, p.url+"/") {
			complain("a request to", e.Request.URL)
		}
		if key, sent := e.Request.Headers["authorization"].(string); sent {
			p.keys[strings.TrimPrefix(key, "Bearer ")] = true
		}
	}
}

func (p *page) excuse(texts ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.excuses = append(p.excuses, texts...)
}

func (p *page) unexcused() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.complaints), func(complaint string) bool {
		return slices.ContainsFunc(p.excuses, func(excuse string) bool { return strings.Contains(complaint, excuse) })
	})
}

func (p *page) sentKeys() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.keys))
}

// pageRun has a time limit, since a dialog would hold an action for ever.
func pageRun[T any](p *page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.tab, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	must(p.t, err)
	return result
}

func pageCall[P, R any](p *page, command cdp.Command[P, R], params P) {
	p.t.Helper()
	pageRun(p, func(ctx context.Context, tab *chromedp.Target) (R, error) { return cdp.Call(ctx, tab, command, params) })
}

// pageValue evaluates a script, in which each %s stands for an argument, as JSON.
func pageValue[T any](p *page, script string, args ...any) T {
	p.t.Helper()
	var literals []any
	for _, arg := range args {
		literal, err := json.Marshal(arg)
		must(p.t, err)
		literals = append(literals, literal)
	}
	return pageRun(p, chromedp.Evaluate[T](fmt.Sprintf(script, literals...), chromedp.EvalAwaitPromise))
}

func (p *page) visit(link string) {
	p.t.Helper()
	pageRun(p, chromedp.Navigate(link))
}

// focus says whether the person looks at this page. Many tests have one open at once.
func (p *page) focus(has bool) {
	p.t.Helper()
	pageCall(p, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: has})
}

func (p *page) fail(format string, args ...any) {
	p.t.Helper()
	p.t.Fatalf("%.2000s\nThe page says:\n%.4000s", fmt.Sprintf(format, args...), pageValue[string](p, "document.body.innerText"))
}

// require checks that a script's value is true now.
func (p *page) require(script string, args ...any) {
	p.t.Helper()
	if !pageValue[bool](p, "Boolean("+script+")", args...) {
		p.fail("want %s of %#v", script, args)
	}
}

// until waits for a script's value to be true. Asking within the page costs less than from here.
func (p *page) until(script string, args ...any) {
	p.t.Helper()
	const poll = `new Promise(resolve => { const end = Date.now() + 1000, look = () => { const holds = Boolean(SCRIPT); holds || Date.now() > end ? resolve(holds) : setTimeout(look, 15) }; look() })`
	if !within(patience, func() bool { return pageValue[bool](p, strings.Replace(poll, "SCRIPT", script, 1), args...) }) {
		p.fail("gave up waiting for %s of %#v", script, args)
	}
}

// see waits until one visible element holds all the texts. It then checks that no text on the page has done harm.
func (p *page) see(selector string, texts ...string) {
	p.t.Helper()
	p.until("textOf(%s).some(text => (%s ?? []).every(part => text.includes(part)))", selector, texts)
	if harm := pageValue[string](p, "harm()"); harm != "" {
		p.fail("text did not stay text: %s", harm)
	}
}

func (p *page) seeNo(selector string) {
	p.t.Helper()
	p.until("textOf(%s).length == 0", selector)
}

// pointAt waits until the middle of an element is uncovered, and returns it.
func (p *page) pointAt(selector string) (x, y float64) {
	p.t.Helper()
	var point []float64
	if !within(patience, func() bool { point = pageValue[[]float64](p, "aim(%s)", selector); return point != nil }) {
		p.fail("the pointer cannot reach %s", selector)
	}
	return point[0], point[1]
}

// click clicks each in turn, with the mouse.
func (p *page) click(selectors ...string) {
	p.t.Helper()
	for _, selector := range selectors {
		eventually(p.t, "a click has hit "+selector, func() bool {
			pageRun(p, chromedp.MouseClickXY(p.pointAt(selector)))
			return pageValue[bool](p, "!aimedAt")
		})
	}
}

// confirm clicks a button, and says yes on the sheet that it opens, which must hold the texts.
func (p *page) confirm(selector string, texts ...string) {
	p.t.Helper()
	p.click(selector)
	p.see("dialog", texts...)
	p.click("dialog [data-action=confirm]")
}

// press presses and lets go of each key.
func (p *page) press(keys string) {
	p.t.Helper()
	for _, key := range keys {
		p.keyDown(key, false)
		p.keyUp(key)
	}
}

// keyDown carries the key's text, as a keyboard's does. chromedp.KeyEvent would type it even if the page takes the key for itself.
func (p *page) keyDown(key rune, repeats bool) {
	p.t.Helper()
	event := pageKey(input.DispatchKeyEventTypeKeyDown, key)
	event.AutoRepeat = &repeats
	pageCall(p, input.DispatchKeyEvent, event)
}

func (p *page) keyUp(key rune) {
	p.t.Helper()
	pageCall(p, input.DispatchKeyEvent, pageKey(input.DispatchKeyEventTypeKeyUp, key))
}

func pageKey(kind input.DispatchKeyEventType, key rune) input.DispatchKeyEventParams {
	known := kb.Keys[key]
	event := input.DispatchKeyEventParams{Type: kind, Key: known.Key, Code: known.Code, Text: known.Text, WindowsVirtualKeyCode: known.Windows}
	if known.Shift {
		event.Modifiers = int64(kb.ModifierShift)
	}
	return event
}

func (p *page) paste(text string) {
	p.t.Helper()
	pageCall(p, input.InsertText, input.InsertTextParams{Text: text})
}

func pageCard(card wire.Card) string { return "[data-card='" + card.ID + "']" }

// seeCard waits until the card is the open one, and its trial run can no longer move it.
func (p *page) seeCard(card wire.Card, texts ...string) {
	p.t.Helper()
	p.see(pageCard(card)+"[data-kind="+string(card.Kind)+"]:not(:has([data-trial=running]))", texts...)
}

// settle lets time pass until the open card takes an answer.
func (p *page) settle() {
	p.t.Helper()
	p.until(`(clock += 1000, document.querySelector("[data-armed=true]"))`)
}

// answer clicks one of the card's buttons once it is still, and returns what the agent is told.
func (p *page) answer(r *request, answer wire.Answer) outcome {
	p.t.Helper()
	p.give(r.card, answer)
	return r.wait()
}

func (p *page) give(card wire.Card, answer wire.Answer) {
	p.t.Helper()
	p.seeCard(card)
	button := pageCard(card) + " [data-answer=" + string(answer) + "]"
	p.pointAt(button)
	p.settle()
	p.click(button)
	p.seeNo(button)
}

// Hostile text, and how the page must show it.
const (
	pageMarkup = `<img src=x onerror=alert(1)>`
	// pageName can be a file's.
	pageName, pageNameShown = pageMarkup + "\u202etxt.exe", pageMarkup + `\u202etxt.exe`
	// pageText can be in single quotes in a command.
	pageText      = pageScript + "\x1b[2J\x1b]8;;http://evil.test/\x1b\\" + pageName
	pageTextShown = pageScript + `\x1b[2J\x1b]8;;http://evil.test/\x1b\` + pageNameShown
	pageScript    = `"></code><script>alert(2)</script><a href=//evil.test onclick=alert(3)>&lt;[a](javascript:alert(4))`
)

var pageLongWord = strings.Repeat("W", 600)

// pageUser has a project with a hostile name.
func pageUser(t *testing.T) *user {
	t.Helper()
	u := newUser(t)
	named := u.root + "/" + pageName
	must(t, os.Rename(u.project, named))
	u.project = named
	return u
}
