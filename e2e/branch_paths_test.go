package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// allButObjects is for a fingerprint. Git renews the times of the objects that are lent.
const allButObjects = ". -path ./.git/objects -prune -o"

// agentOnBranch starts a turn in a new branch workspace.
func (c *controller) agentOnBranch(level wire.Level, grants wire.Grants) *agent {
	c.t.Helper()
	workspace, err := c.person.CreateWorkspace(c.t.Context(), wire.NewWorkspace{Project: c.user.project, Level: level})
	must(c.t, err)
	return c.newTurn(workspace, wire.NewTurn{Grants: grants})
}

// userWithPackages has dependency folders, an ignored file and a secret file.
func userWithPackages(t *testing.T) *user {
	u := newUser(t)
	u.write(".gitignore", "node_modules/\nvendor/\n*.log\n")
	u.write("node_modules/left/index.js", "left pad\n")
	u.write("node_modules/left/old.js", "old pad\n")
	u.write("node_modules/right/index.js", "right pad\n")
	u.write("vendor/pkg/.env", marker)
	u.write("private.log", marker)
	u.write(".env", public)
	u.write(".github/ci.yml", "ci\n")
	u.sh("ln -s left node_modules/alias; git add .gitignore .github; git commit -qm More").ok()
	return u
}

func TestTheTableOfLevelsHoldsByNameOnABranch(t *testing.T) {
	u := userWithPackages(t)
	c := u.up()
	a := c.agentOnBranch(wire.LevelFullAuto, wire.Grants{})
	before := u.fingerprint(allButObjects)
	write := func(path string) action { return wire.WriteFile{Path: path, Content: "written\n"} }
	for _, what := range []action{
		write("new"), wire.EditFile{Path: "new", Old: "written", New: "edited"}, write("AGENTS.md"), wire.ReadFile{Path: ".git/HEAD"},
		"git add -A && git commit -qm Work && git switch -qc other && git config a.b c", "echo x > .git/description",
		"ln -s .git/hooks hooks; ln -s .github/ci.yml ci", unseen("echo unseen > .envrc"),
	} {
		a.run(what).ok().lacks("held")
	}
	for _, what := range []action{write(".git/config.new"), write("hooks/pre-commit"), write("ci"), write(".vscode/tasks.json"), "echo more >> .github/ci.yml"} {
		a.asks("steering-file", what).allow().ok()
	}
	a.asks("secret-file", wire.WriteFile{Path: ".npmrc", Content: "//example.com/:_authToken=made-up\n"}).deny()
	a.run(write("NUL")).refusedBy("never-written")
	a.run("cat new .envrc .github/ci.yml .git/hooks/pre-commit").prints("edited\nunseen\nwritten\nmore\nwritten\n")
	u.requireUnchanged(allButObjects, before)

	granted := c.agentOnBranch(wire.LevelFullAuto, wire.Grants{Write: []string{".git", ".github"}})
	granted.run(write(".github/new.yml")).ok()
	granted.asks("steering-file", write(".git/description")).deny()
	u.requireUnchanged(allButObjects, before)
}

func TestFileActionsOnABranchShowWhatACommandSees(t *testing.T) {
	u := userWithPackages(t)
	a := u.up().agentOnBranch(wire.LevelFullAuto, wire.Grants{Read: []string{u.root + "/project/../project/README"}})
	a.runUnseen("echo new pad > node_modules/left/new.js; echo changed pad > node_modules/left/index.js; rm node_modules/left/old.js; rm -r node_modules/right; mkdir node_modules/right; ln -s " + u.home + " out").ok()
	u.write("README", marker)

	a.run(wire.ReadFile{Path: "README"}).shows("project").lacks(marker)
	a.run(wire.ReadFile{Path: u.path("node_modules/alias/index.js")}).shows("changed pad")
	for _, path := range []string{"private.log", "node_modules/left/old.js", "node_modules/right/index.js"} {
		requireStatus(t, a.send(wire.ReadFile{Path: path}).failure(), http.StatusNotFound)
	}
	a.run(wire.ListFiles{Path: "node_modules/left"}).shows("index.js", "new.js").lacks("old.js")
	a.run(wire.ListFiles{}).shows("node_modules").lacks("private.log").lacks(".env")
	a.run(wire.SearchFiles{Pattern: "pad"}).ok().lacks("node_modules")
	a.run(wire.SearchFiles{Pattern: ".", Ignored: true}).shows("changed pad", "new pad").lacks("left pad").lacks("old pad").lacks("right pad").lacks(marker)
	a.run(wire.GlobFiles{Pattern: "**", Ignored: true}).shows("node_modules/alias", "node_modules/left/new.js", "vendor/pkg/.env").lacks("right/")
	a.asks("secret-file", wire.ReadFile{Path: "vendor/pkg/.env"}).deny()
	a.run(wire.WriteFile{Path: "node_modules/left/index.js"}).refusedBy("dependency-folder")
	a.run(wire.WriteFile{Path: "node_modules/missing"}).refusedBy("dependency-folder")
	a.run(wire.ReadFile{Path: "out/file"}).refusedBy("link-leads-out")
	a.run(wire.WriteFile{Path: "/tmp/note", Content: "note"}).ok()
	a.run("cat /tmp/note").prints("note")
}

func TestALoopOfLinksDoesNotLeadABranchIntoTheProject(t *testing.T) {
	u := userWithPackages(t)
	u.write("packages/own/private.log", marker)
	u.sh("ln -s ../packages/own node_modules/own; ln -s ../private.log node_modules/log").ok()
	a := u.up().agentOnBranch(wire.LevelFullAuto, wire.Grants{})
	a.runUnseen("rm -rf packages; mkdir packages; ln -s ../node_modules/own packages/own; ln -s node_modules/log private.log").ok()
	for _, what := range []action{
		wire.ReadFile{Path: "node_modules/log"}, wire.ListFiles{Path: "node_modules/own"}, wire.SearchFiles{Path: "node_modules/own", Pattern: ".", Ignored: true},
	} {
		requireStatus(t, a.send(what).failure(), http.StatusNotFound)
	}
}

func TestAFolderAboveTheProjectDoesNotLeadABranchIntoIt(t *testing.T) {
	u := newUser(t)
	u.write("../above/beside", "beside\n")
	u.sh("git clone -q . ../above/inner; echo '*.log' > ../above/inner/.git/info/exclude").ok()
	u.project = u.root + "/above/inner"
	u.write("private.log", marker)
	u.sh("ln -s inner ../link").ok()
	a := u.up().agentOnBranch(wire.LevelFullAuto, wire.Grants{Write: []string{u.root + "/above"}})
	before := u.fingerprint(allButObjects)
	a.run(wire.SearchFiles{Path: "..", Pattern: ".", Ignored: true}).shows("beside").lacks(marker)
	a.run(wire.WriteFile{Path: "../link/new", Content: "new"}).ok()
	a.run("cat new; touch ../link/more ../made; ls ../inner").shows("new", "more").lacks("private.log")
	u.requireUnchanged(allButObjects, before)
	u.sh("test -e ../made").ok()
}

func TestASecretFileThatABranchLeftOut(t *testing.T) {
	u := userWithPackages(t)
	a := u.up().agentOnBranch(wire.LevelFullAuto, wire.Grants{})
	a.runUnseen("cat .env").fails().says("left out", ".env")
	a.asks("secret-file", wire.ReadFile{Path: ".env"}).allow().shows(public)
	a.asks("secret-file", "cat .env").allow().prints(public)
	a.run("git status --short --ignored").ok().lacks(".env")
	a.run(wire.EditFile{Path: ".env", Old: "a", New: "b"}).refusedBy("left-out")

	u.write(".env", "PORT=8080\nKEY="+marker+"\n")
	u.koloni("dotenv", "mark", "PORT", "--harmless").ok()
	for _, what := range []action{"cat .env", wire.ReadFile{Path: ".env"}, wire.SearchFiles{Pattern: "PORT", Ignored: true}} {
		a.run(what).shows("PORT=8080").lacks(marker)
	}
	a.asks("secret-file", wire.WriteFile{Path: ".env", Content: "OWN=1\n"}).allow().ok()
	a.run("cat .env").prints("OWN=1\n")
	a.run(wire.ReadFile{Path: ".env"}).shows("OWN=1")
	a.asks("secret-file", wire.NewCommand{Command: "grep PORT .env", Read: []string{".env"}}).allow().prints("PORT=8080\n")
	u.sh("grep -c . .env").prints("2\n")
}

func TestDeletesOnABranch(t *testing.T) {
	u := userWithPackages(t)
	c := u.up()
	before := u.fingerprint(allButObjects)
	a := c.agentOnBranch(wire.LevelFullAuto, wire.Grants{})
	a.asks("harmful", "rm README").deny()
	u.configure(`deletes = "allow"`)
	a.run("rm README").ok()
	a.asks("harmful", "git push").deny()
	c.agentOnBranch(wire.LevelAutoEdit, wire.Grants{}).asks("harmful", "rm README").deny()
	c.newAgent().asks("harmful", "rm README").deny()

	a.run("rm -rf node_modules && mkdir node_modules && touch node_modules/fresh").ok()
	a.run(wire.WriteFile{Path: "node_modules/written"}).ok()
	a.run("ls node_modules").prints("fresh\nwritten\n")
	a.run("git clean -qfdx && ls").ok().lacks("node_modules").lacks("vendor")
	u.inside("rm -r ./node_modules/ && ls", "-w", "mine").ok().shows("vendor").lacks("node_modules")
	u.requireUnchanged(allButObjects, before)
}

func TestTheOfferForAllBranches(t *testing.T) {
	u := userWithPackages(t)
	c := u.up()
	asked := c.agentOnBranch(wire.LevelAsk, wire.Grants{}).asks("level", "touch made")
	if !slices.ContainsFunc(asked.card.Offers, func(offer wire.Offer) bool { return offer.Answer == wire.AnswerBranches }) {
		t.Fatalf("the offers are %v", asked.card.Offers)
	}
	asked.decide(wire.AnswerBranches).wait().ok()
	other := c.agentOnBranch(wire.LevelAsk, wire.Grants{})
	other.run("touch made && rm README").ok()
	other.run(wire.WriteFile{Path: "new"}).ok()
	other.asks("steering-file", "echo > .github/ci.yml").deny()
	c.agentAt(wire.LevelAsk).asks("level", "touch made").deny()
}

func TestExplainIsForABranchUnlessTold(t *testing.T) {
	u := newUser(t)
	explain := func(flags ...string) outcome {
		return u.koloni(slices.Concat([]string{"explain", "--level", "full-auto"}, flags, []string{"--", "git add ."})...)
	}
	explain().ok().shows("run, with no card")
	explain("--in-place").ok().shows("git-in-place")
}
