package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	randv2 "math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// hides checks that neither stream holds a secret, plain or encoded.
func (o outcome) hides(secrets ...string) outcome {
	o.t.Helper()
	return o.require(!holdsTrace([]byte(o.stdout+o.stderr), secrets...), "no secret")
}

// requireMasked checks that a reply holds each text, and no trace of the secret.
func requireMasked(t *testing.T, reply any, secret string, texts ...string) {
	t.Helper()
	encoded, err := json.Marshal(reply)
	must(t, err)
	outcome{t: t, stdout: string(encoded)}.shows(texts...).hides(secret)
}

// Each first write is longer than what a silence lets go, so the machine's speed does not matter.
func TestKeysThatCommandsPrintAreNotSaved(t *testing.T) {
	inParallel(t, func(_ *testing.T, f *front) {
		secret := madeUpSecret()
		f.turnWith(byValue(secret), `echo "out $TOKEN"; echo "err $TOKEN" >&2
			printf %s "split ${TOKEN:0:20}"; sleep 0.3; echo "${TOKEN:20}"
			printf %s "${TOKEN:0:8}"; for ((i = 8; i < ${#TOKEN}; i++)); do printf %s "${TOKEN:i:1}"; sleep 0.005; done; echo " dripped"
			printf %s "cut ${TOKEN:0:4}"`).
			ok().prints("out ***\nsplit ***\n*** dripped\ncut made").says("err ***\n").hides(secret)
		f.koloni("log", "--json").ok().hides(secret)
		requireNoTrace(f.user, []string{f.root}, secret)
	})
}

func TestEncodedSecretsAreMasked(t *testing.T) {
	inParallel(t, func(_ *testing.T, f *front) {
		secret := madeUpSecret()
		lines := []string{
			`printf %s "$TOKEN" | base64`, `echo "a$TOKEN" | base64`, `echo "me:a:$TOKEN" | base64 | tr +/ -_`,
			`printf '%40s%s' '' "$TOKEN" | base64`, // which wraps inside it
			`printf %s "$TOKEN" | basenc --base16 -w 60`, `printf %s "$TOKEN" | od -An -v -tx1 | tr -d ' \n'`,
			`echo "$TOKEN" | sed 's,/,%2F,; s,+,%2B,'`, `echo "$TOKEN" | sed 's,/,\\/,'`,
		}
		o := f.turnWith(byValue(secret), strings.Join(lines, "; echo @; ")).ok().quiet().hides(secret)
		for i, printed := range strings.Split(o.stdout, "@") {
			o.require(strings.Contains(printed, "***"), "stars for %s", lines[i])
		}
	})
}

func TestSecretFilesAndKnownKeysAreMaskedAndOrdinaryValuesAreNot(t *testing.T) {
	inParallel(t, func(_ *testing.T, f *front) {
		key, password, token := madeUpSecret(), randomText(), "ghp_"+(rand.Text() + rand.Text())[:36]
		f.write(".env", "API_KEY="+key+"\nDEBUG=true\nHOST=localhost\nPORT=3000\nDATABASE_URL=postgres://app:"+password+"@localhost/app\n")
		const ordinary = "true localhost 3000 postgres"
		f.write("debug.log", strings.Join([]string{key, password, token, ordinary}, "\n"))
		f.turnWith(byValue("postgres"), "cat debug.log").ok().prints("***\n***\n***\n" + ordinary)
		f.inside("grep -v DEBUG .env", "--read", ".env").ok().prints("API_KEY=***\nHOST=localhost\nPORT=3000\nDATABASE_URL=postgres://app:***@localhost/app\n")

		changed := madeUpSecret()
		f.save(".env", "API_KEY="+changed+"\n")
		f.write("debug.log", changed)
		f.turnWith(wire.Grants{}, "cat debug.log").prints("***")
		if f.agent != nil {
			f.write("debug.log", f.agent.turn.Token+" "+strings.TrimSpace(f.controller.key))
			f.turnWith(wire.Grants{}, "cat debug.log").prints("*** ***")
		}
	})
}

func TestMaskingHoldsBackNoPrompt(t *testing.T) {
	inParallel(t, func(_ *testing.T, f *front) {
		secret := madeUpSecret()
		f.write(".env", "API_KEY="+madeUpSecret()+"\n")
		prompts := []string{"Password: ", "Go on? [y/N]", "Name", ">>> ", "50%"}
		ask := `for prompt in ` + bashWords(prompts...) + `; do printf %s "$prompt"; `
		switch f.way {
		case "agent":
			a := f.up().agentGranted(byValue(secret))
			asking := a.execute(wire.NewCommand{Command: unseen(ask + pause + "done"), Background: true})
			for _, prompt := range prompts {
				a.awaitPrinted(asking, prompt)
				f.sh("mkdir resume; while [ -d resume ]; do sleep 0.01; done").ok()
			}
			return
		case "controller":
			f.up()
		}
		f.env = append(f.env, "TOKEN="+secret)
		for _, after := range []string{"", " | cat"} {
			term := f.terminal("bash", "-c", "koloni run --secret TOKEN -- bash -c "+bashWords(ask+`read -r; done; echo "[$TOKEN]"`)+after)
			for _, prompt := range prompts {
				term.expect(prompt)
				term.press("\r")
			}
			term.expect("[***]")
			term.wait().ok()
		}
	})
}

func TestMaskingLeavesBinaryOutputAsItIs(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, u *user) {
		secret, noise := madeUpSecret(), make([]byte, 4<<20)
		_, err := randv2.NewChaCha8([32]byte{}).Read(noise)
		must(t, err)
		// The starts of a secret and of known formats, which are held back for a while.
		for i := 0; i < len(noise); i += 4093 {
			copy(noise[i:], []string{secret[:12], "ghp_abc", "-----BEGIN ", "***", "bWFkZS91cC"}[i%5])
		}
		content := string(noise) + secret[:12]
		u.write(".env", "API_KEY="+madeUpSecret()+"\n")
		u.write("noise", content)
		u.write("more", secret+"\x00\xff")
		o := u.start(u.runWith(byValue(secret), "sh", "-c", "cat noise; cat more noise >&2")).wait()
		if o.code != 0 || o.stdout != content || !strings.HasPrefix(o.stderr, "***\x00\xff"+content) {
			t.Fatalf("status %d, and %d and %d bytes for %d", o.code, len(o.stdout), len(o.stderr), len(content))
		}
	})
}

func TestSecretsAreMaskedInEventsCardsAndTheRecord(t *testing.T) {
	t.Parallel()
	u, secret := newUser(t), madeUpSecret()
	c := u.up()
	a := c.agentGranted(byValue(secret))
	until := follow(t, c.person)
	r := a.asks("harmful", wire.NewCommand{Command: "rm README; cat; echo " + secret, Stdin: "in " + secret + "\n"})
	requireMasked(t, r.card, secret, "echo ***", "in ***")
	u.koloni("cards", r.ending(), "--no-wait").ok().shows("echo ***").hides(secret)
	ended := r.allow().prints("in ***\n***\n")
	requireMasked(t, until(wire.EventCommandEnded), secret, "echo ***", "in ***")
	a.finishTurn()

	u.koloni("log").ok().shows("echo ***").hides(secret)
	u.koloni("log", ended.action.ID).ok().shows("in ***").hides(secret)
	requireMasked(t, c.allCards(), secret, "echo ***")
}

func TestAPassedVariableThatLooksLikeASecretIsMasked(t *testing.T) {
	t.Parallel()
	u, granted, set, password := newUser(t), madeUpSecret(), madeUpSecret(), rand.Text()
	const commit = "9fceb02d0ae598e95dc970b74767f19372d61af8"
	u.env = append(u.env, "NPM_TOKEN="+set)
	u.configure(`env = ["NPM_TOKEN"]`)
	c := u.up()
	a := c.agentGranted(wire.Grants{Env: map[string]string{"API_KEY": granted, "DATABASE": "postgres://me:" + password + "@db.example.test/app", "COMMIT": commit}})
	a.runUnseen("echo $API_KEY $NPM_TOKEN $DATABASE $COMMIT ${#API_KEY}").prints(fmt.Sprintln("*** *** postgres://me:***@db.example.test/app", commit, len(granted)))
	a.runUnseen("echo $API_KEY > note").ok()
	a.finishTurn()
	c.newTurn(a.workspace, wire.NewTurn{}).run("cat note").prints("***\n")
	u.sh("rm note").ok()
	requireNoTrace(u, []string{u.koloniHome + "/state/record.db", u.koloniHome + "/state/record.db-wal"}, granted, set, password)
}

func TestOtherWorkspacesOfTheProjectSeeASecretMasked(t *testing.T) {
	t.Parallel()
	u, secret := newUser(t), madeUpSecret()
	c := u.up()
	earlier := c.newAgent()
	watching := earlier.execute(wire.NewCommand{Command: unseen(pause + "cat notes.txt"), Background: true})
	c.agentGranted(byValue(secret)).runUnseen(`echo "key $TOKEN" > notes.txt; mkdir resume`).ok()
	earlier.awaitPrinted(watching, "key ***\n")
	for _, a := range []*agent{earlier, c.newAgent()} {
		a.run("cat notes.txt").prints("key ***\n")
		a.run(wire.ReadFile{Path: "notes.txt"}).shows("key ***").hides(secret)
	}
	u.inside("cat notes.txt").prints("key ***\n")
}

func TestFileActionsMaskASecretAndNeverWriteStarsOverIt(t *testing.T) {
	t.Parallel()
	u, given, inFile := newUser(t), madeUpSecret(), madeUpSecret()
	settings := func(name, token, key string) string {
		return fmt.Sprintf("name: %s\ntoken: %s\nkey: %s\n", name, token, key)
	}
	requireFile := func(name, want string) {
		t.Helper()
		if got := u.read(name); got != want {
			t.Fatalf("%s holds %q, and not %q", name, got, want)
		}
	}
	u.write(".env", "PORT=3000\nAPI_KEY="+inFile+"\n")
	u.write("app.yml", settings("old", given, inFile))
	a := u.up().agentGranted(byValue(given))
	a.run(wire.ReadFile{Path: "app.yml"}).shows(`name: old\ntoken: ***\nkey: ***\n`)
	a.run(wire.SearchFiles{Pattern: "token", Context: 1}).shows("token: ***", "key: ***").hides(given, inFile)
	a.run(wire.SearchFiles{Pattern: "made/up"}).ok().lacks("app.yml")

	a.run(wire.EditFile{Path: "app.yml", Old: "old\ntoken: ***", New: "edited\ntoken: ***"}).ok()
	requireFile("app.yml", settings("edited", given, inFile))
	a.run(wire.WriteFile{Path: "app.yml", Content: settings("written", "***", "***")}).ok()
	requireFile("app.yml", settings("written", given, inFile))
	requireStatus(t, a.send(wire.WriteFile{Path: "app.yml", Content: "first: ***\nsecond: ***\n"}).failure(), http.StatusBadRequest, "***")
	requireFile("app.yml", settings("written", given, inFile))

	a.asks("secret-file", wire.ReadFile{Path: ".env"}).allow().shows(`PORT=3000\nAPI_KEY=***\n`)
	r := a.asks("secret-file", wire.WriteFile{Path: ".env", Content: "PORT=4000\nAPI_KEY=***\n"})
	requireMasked(t, r.card, inFile, "+PORT=4000")
	r.allow().ok()
	requireFile(".env", "PORT=4000\nAPI_KEY="+inFile+"\n")
}
