package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func pageStep(c wire.Command) string { return "[data-command='" + c.ID + "']" }

// seeOutput opens a step of the timeline, unless it has opened by itself.
func (p *page) seeOutput(c wire.Command, well string, texts ...string) {
	p.t.Helper()
	p.see(pageStep(c))
	eventually(p.t, "the step is open", func() bool {
		open := pageValue[bool](p, "document.querySelector(%s).open", pageStep(c))
		if !open {
			p.click(pageStep(c) + " summary")
		}
		return open
	})
	p.see(pageStep(c)+" [data-well="+well+"]", texts...)
}

func pageFollowsAWorkspace(chromium context.Context, t *testing.T) {
	u := pageUser(t)
	u.write("hostile", pageText+"\x00"+pageLongWord+"\n")
	c := u.up()
	a, p := c.newAgent(), c.openPage(chromium)
	p.click("nav [href='#/workspaces']")
	p.see(".workspace-list", pageNameShown, "Working")
	p.click(".workspace-row")
	p.see("[data-turn='"+a.turn.ID+"']", "Live")

	// Output has no terminal sequences, not even as escapes.
	output := pageScript + pageNameShown + `\x00` + pageLongWord
	running := a.execute(wire.NewCommand{Command: "cat hostile; until [ -e go ]; do sleep 0.05; done; cat hostile >&2; exit 3", Wait: new(false)})
	p.seeOutput(running, "Output", output)
	p.see(pageStep(running)+"[data-status=running]", "Running")
	u.write("go", "")
	p.seeOutput(running, "Errors", output)
	p.see(pageStep(running)+"[data-status=done]", "Exit 3")
	p.seeOutput(a.run("true '"+pageText+"'").ok().action, "Command", pageTextShown)
	p.see(pageStep(a.run(wire.WriteFile{Path: "made"}).ok().action), "write", "made")
	pageRun(p, chromedp.EmulateViewport(380, 700))
	p.see(pageStep(running), output)
	pageRun(p, chromedp.ResetViewport())

	sleep := longSleep()
	sleeping := a.execute(wire.NewCommand{Command: "echo started; " + sleep, Wait: new(false)})
	p.seeOutput(sleeping, "Output", "started")
	p.click(pageStep(sleeping) + " [data-action=stop-command]")
	outcomeOf(t, a.awaitEnd(sleeping)).fails()

	asked := wire.NetworkRequest{Host: "docs.test", Reason: "To read"}
	p.click(".tabs [href$=access]")
	p.see("[data-empty]", "None")
	a.call(asked).forHost("docs.test").decide(wire.AnswerWorkspace).wait().ok()
	p.click("[data-grant^='docs.test'] [data-action=revoke]")
	p.see("[data-empty]", "None")
	a.call(asked).forHost("docs.test").deny()

	p.click("[data-level=ask]")
	p.see("[data-level=ask][aria-pressed=true]")
	a.asks("level", wire.WriteFile{Path: "asked"}).deny()
	p.confirm("[data-level=auto-edit]", "auto-edit")
	p.see("[data-level=auto-edit][aria-pressed=true]")
	a.run(wire.WriteFile{Path: "made", Content: "again"}).ok()

	p.click("[data-action=stop-turn]")
	p.seeNo("[data-action=stop-turn]")
	requireStatus(t, errorOf(a.Execute(t.Context(), wire.NewCommand{Command: "true"})), http.StatusUnauthorized)

	p.click(".tabs [href$=undo]")
	p.confirm("[data-action=undo-last]:enabled", "your project’s folder")
	p.see("dialog", "Undone", "made")
	u.sh("ls").prints("README\nhostile\n")
}

func pageLandsABranch(chromium context.Context, t *testing.T) {
	u := pageUser(t)
	h := newHub(u)
	// The page has no variables, and uses the login of gh.
	u.write(u.root+"/bin/gh", "#!/bin/sh\necho "+hubToken)
	c := u.up()
	workspace, err := c.person.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: u.project, Name: "w", Level: wire.LevelFullAuto})
	must(t, err)
	work := func(grants wire.Grants, line string) (commit string) {
		t.Helper()
		a := c.newTurn(workspace, wire.NewTurn{Grants: grants})
		commit = a.runUnseen(line + " && git add -A && git commit -qm Work && git rev-parse HEAD").ok().stdout
		a.finishTurn()
		return strings.TrimSpace(commit)
	}
	shown := work(wire.Grants{}, fmt.Sprintf(`echo '%s' >README && mkdir '%s' && cp README '%[2]s/AGENTS.md' && touch %.250[3]s $'two\nlines\e[2J'`,
		pageText+pageLongWord, pageName, pageLongWord))
	p := c.openPage(chromium, "w")
	p.click(".tabs [href$=changes]")
	p.see("[data-commit='"+shown+"']", "4 files")
	p.see("[data-file] summary", pageNameShown+"/AGENTS.md")
	p.see("[data-file] summary", `two\nlines\x1b[2J`)
	p.see("[data-file=README] del", "A project.")
	p.see("[data-file=README] ins", pageTextShown+pageLongWord)
	p.see("[data-gate=asks] [data-rule=steering-file]", pageNameShown+"/AGENTS.md", pageTextShown)
	p.click("[data-action=merge]")
	p.require(`!document.querySelector("dialog")`)
	p.click("[data-accept]")

	// Work that comes after the person has looked is not merged, and nor is anything else.
	before := u.projectState()
	moved := work(wire.Grants{}, "echo later >later")
	p.see("main", "The branch has moved on")
	p.excuse("status of 409")
	p.confirm("[data-action=merge]", shown[:10], "You accept 1 finding")
	p.see("[data-gate=blocked] [data-rule=moved]", moved)
	u.requireState(before)
	p.click("[data-action=reload]")
	p.see("[data-commit='"+moved+"']", "5 files")
	p.click("[data-accept]")
	p.confirm("[data-action=merge]", moved[:10])
	p.see("[data-result]", "Merged")
	u.sh("git rev-parse HEAD; git status --short; cat */AGENTS.md").prints(moved + "\n" + pageText + pageLongWord + "\n")
	p.seeNo(".workspace-heading .badge")
	p.see("[data-empty]", "No changes")

	secret := madeUpSecret()
	work(byValue(secret), `echo "key=$TOKEN" >conf`)
	p.see("[data-blocked]", "TOKEN")
	p.confirm("[data-action=scrub]", "REMOVED")
	p.see("[data-file=conf] ins", "key=REMOVED")
	p.seeNo("[data-blocked]")

	scrubbed := pageValue[string](p, `document.querySelector("[data-commit]").dataset.commit`)
	p.click("[data-action=pull-request]", "dialog [name=title]")
	p.paste("From the page")
	p.click("dialog [name=body]")
	p.paste("Its story")
	p.click("dialog [name=draft]", "dialog [name=include_my_commits]", "dialog [data-action=confirm]")
	p.see("[data-result] a", h.url+"/ada/repo/pull/1")
	h.requirePulls(hubPull{Title: "From the page", Body: "Its story", Head: workspace.Branch, Base: "main", Draft: true})
	h.git("rev-parse " + workspace.Branch).prints(scrubbed + "\n")

	work(wire.Grants{}, "touch CON")
	p.visit("about:blank")
	p.visit(c.url + "/#/workspaces/" + workspace.ID + "/changes")
	p.see("[data-gate=blocked] [data-rule=unsafe-name]", "CON")
	p.seeNo("[data-accept]")
	p.confirm("[data-action=discard]", "work that was not merged")
	p.see("[data-empty]", "No workspaces")
	requireStatus(t, errorOf(c.person.Workspace(t.Context(), workspace.ID)), http.StatusNotFound)
	u.sh("git rev-parse HEAD").prints(moved + "\n")
}

// pageCopyCommand gives the record's one command 10,000 copies, since running them would cost a container each.
const pageCopyCommand = `import sqlite3, sys
sqlite3.connect(sys.argv[1], timeout=60).executescript("""
	CREATE TEMP TABLE copies AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000) SELECT commands.* FROM commands, n;
	UPDATE copies SET id = printf('%s%05d', id, rowid), command = 'copy ' || rowid;
	INSERT INTO commands SELECT * FROM copies""")`

func pageStaysSmall(chromium context.Context, t *testing.T) {
	const mostElements = 3000
	python := testenv.Program(t, "python3", "python3")
	u := newUser(t)
	c := u.up()
	a := c.agentOnBranch(wire.LevelFullAuto, wire.Grants{})
	a.runUnseen("seq -f 'line %g' 20000 >long").ok()
	a.finishTurn()
	u.start(u.command(python, "-c", pageCopyCommand, u.koloniHome+"/state/record.db")).wait().ok()
	p := c.openPage(chromium, a.workspace.Name)
	seeInFew := func(selector string, texts ...string) {
		t.Helper()
		p.see(selector, texts...)
		p.until(`document.querySelectorAll("*").length < %s`, mostElements)
	}
	seeInFew("[data-command]", "copy 10000")
	p.click("[data-action=older]")
	seeInFew("[data-command]", "copy 9900")

	p.click(".tabs [href$=changes]")
	p.see("[data-gate=passed]")
	seeInFew("[data-file=long]", "+20,000", "line 1")
	p.press(kb.End)
	seeInFew("[data-after='20000']", "line 20000")
	// The last line is drawn while the browser still glides there, when it can drop another key.
	eventually(t, "Home leaves the end", func() bool {
		p.press(kb.Home)
		return within(time.Second, func() bool { return pageValue[bool](p, "scrollY == 0") })
	})
	p.seeNo("[data-after='20000']")
}
