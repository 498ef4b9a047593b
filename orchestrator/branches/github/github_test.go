package github

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/blobs"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul/haultest"
)

const token = "made-up-7Hq2x"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(address string) (Remote, error) {
	return ParseRemote(address, func(alias string) string { return strings.Replace(alias, "work", "github.com", 1) })
}

func TestRemotes(t *testing.T) {
	for address, want := range map[string]string{
		"https://github.com/o/r":                   "https://github.com/o/r.git https://api.github.com",
		"https://me:" + token + "@GitHub.com/o/r/": "https://github.com/o/r.git https://api.github.com",
		"git@github.com:o/r.git":                   "git@github.com:o/r.git https://api.github.com",
		"work:o/r":                                 "work:o/r https://api.github.com",
		"ssh://git@ssh.github.com:443/o/r.git":     "ssh://git@ssh.github.com:443/o/r.git https://api.github.com",
		"https://git.example:8443/o/r.git":         "https://git.example:8443/o/r.git https://git.example:8443/api/v3",
		"ssh://git@git.example:2222/o/r":           "ssh://git@git.example:2222/o/r https://git.example/api/v3",
		"firm@firm.ghe.com:o/r.git":                "firm@firm.ghe.com:o/r.git https://api.firm.ghe.com",
	} {
		r, err := parse(address)
		api, _, _ := r.API("")
		if err != nil || r.address+" "+api != want || r.Owner != "o" || r.Name != "r" {
			t.Errorf("%s: %+v, %s, %v", address, r, api, err)
		}
	}
	for _, address := range []string{
		"", "/srv/o/r.git", "../o/r", "file:///o/r", "ext::sh -c x", "helper::https://github.com/o/r", "git://github.com/o/r", "-oProxyCommand=x:o/r", "-x@host:o/r",
		"http://" + token + "@github.com/o/r", "https://" + token + "@github.com/o", "https://github.com/o/r/more", "https://github.com/../r", "https://github.com/o/r?" + token,
	} {
		if _, err := parse(address); !errors.Is(err, fault.Invalid) || strings.Contains(err.Error(), token) {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestATokenIsForOneHost(t *testing.T) {
	for _, c := range []struct {
		host, given string
		want        bool
	}{
		{"github.com", "", true}, {"git.example", "https://Git.example/api/v3", true}, {"git.example", "https://api.git.example", true},
		{"git.example", "", false}, {"github.com.example", "", false}, {"github.com", "https://git.example/api/v3", false},
	} {
		r, _ := parse("git@" + c.host + ":o/r")
		if api, isGiven, err := r.API(c.given); err != nil || isGiven != c.want || !strings.Contains(strings.ToLower(api), c.host) {
			t.Errorf("%+v: %s, %v, %v", c, api, isGiven, err)
		}
	}
	r, _ := parse("git@git.example:o/r")
	if _, _, err := r.API("http://git.example/api/v3"); err == nil {
		t.Error("an API without TLS was taken")
	}
}

func serve(t *testing.T, handler http.HandlerFunc) Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	remote, err := parse(server.URL + "/o/r")
	must(t, err)
	return Client{Remote: remote, APIURL: server.URL, Token: token, Transport: server.Client().Transport}
}

func TestRepliesThatAreNoSuccess(t *testing.T) {
	for _, c := range []struct {
		status       int
		header, body string
		class        fault.Class
		says         string
	}{
		{401, "", `{"message": "Bad credentials"}`, fault.Invalid, "gh auth login"},
		{403, "", `{"message": "Resource not accessible by personal access token"}`, fault.Refused, "write access"},
		{403, fmt.Sprint("X-Ratelimit-Remaining 0 X-Ratelimit-Reset ", time.Now().Unix()+659), `{"message": "API rate limit exceeded"}`, fault.Busy, "in 10m"},
		{403, "X-Ratelimit-Remaining 9 X-Ratelimit-Reset 86400", `{"message": "You have exceeded a secondary rate limit"}`, fault.Busy, "in 1m0s"},
		{429, "Retry-After 30", ``, fault.Busy, "in 30s"},
		{403, "", `{"message": "GitHub Actions is not permitted to create or approve pull requests."}`, fault.Refused, "under Actions, General"},
		{404, "", `{"message": "Not Found"}`, fault.NotFound, "/o/r exists"},
		{422, "", `{"message": "Validation Failed", "errors": [{"resource": "PullRequest", "code": "custom", "message": "No commits between main and b"}]}`, fault.Invalid, "No commits between"},
		{422, "", `{"message": "Validation Failed", "errors": [{"resource": "PullRequest", "field": "base", "code": "invalid"}]}`, fault.Invalid, "base is invalid"},
		{500, "", `{"message": "You sent ` + token + `"}`, fault.Unavailable, "You sent ***"},
		{502, "", `<html>`, fault.Unavailable, "502"},
		{200, "", `<html>`, fault.Unavailable, "as GitHub does"},
		{201, "", `{}`, fault.Unavailable, "as GitHub does"},
	} {
		client := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			for pair := range slices.Chunk(strings.Fields(c.header), 2) {
				w.Header().Set(pair[0], pair[1])
			}
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		if _, _, err := client.OpenPull(t.Context(), Proposal{}); !errors.Is(err, c.class) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAPatientClientWaitsOutARateLimit(t *testing.T) {
	var asked []time.Time
	wait := "1"
	client := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if asked = append(asked, time.Now()); len(asked) == 2 {
			fmt.Fprint(w, `{"number": 3, "html_url": "u"}`)
			return
		}
		w.Header().Set("Retry-After", wait)
		w.WriteHeader(http.StatusForbidden)
	})
	client.Patient = true
	ctx, cancel := context.WithTimeout(t.Context(), TimeAfterWait+time.Minute)
	defer cancel()
	if pull, _, err := client.OpenPull(ctx, Proposal{}); err != nil || pull.Number != 3 || asked[1].Sub(asked[0]) < time.Second {
		t.Errorf("got %+v, %v, after requests at %v", pull, err, asked)
	}
	wait = "61"
	defer time.AfterFunc(10*time.Second, cancel).Stop()
	if _, _, err := client.OpenPull(ctx, Proposal{}); !errors.Is(err, fault.Busy) || ctx.Err() != nil {
		t.Errorf("too near the deadline: %v, %v", err, ctx.Err())
	}
}

func TestAPullRequestThatWasOpenedMeanwhile(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			http.Error(w, `{"message": "Validation Failed", "errors": [{"code": "custom", "message": "A pull request already exists for o:b."}]}`, http.StatusUnprocessableEntity)
			return
		}
		fmt.Fprint(w, `[{"number": 1, "head": {"ref": "b", "label": "stranger:b"}}, {"number": 2, "head": {"ref": "b", "label": "O:b"}}]`)
	})
	if pull, created, err := client.OpenPull(t.Context(), Proposal{Head: "b"}); err != nil || created || pull.Number != 2 {
		t.Errorf("got %+v, %v, %v", pull, created, err)
	}
}

func TestRedirectsStayOnTheServer(t *testing.T) {
	var reached atomic.Bool
	other := serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodGet:
			http.Redirect(w, r, other.APIURL+r.RequestURI, http.StatusMovedPermanently)
		case r.URL.Path == "/repositories/7/pulls":
			fmt.Fprint(w, `{"number": 3, "html_url": "u"}`)
		default:
			http.Redirect(w, r, "/repositories/7/pulls", http.StatusTemporaryRedirect)
		}
	})
	if pull, _, err := client.OpenPull(t.Context(), Proposal{}); err != nil || pull.Number != 3 {
		t.Errorf("after a rename: %+v, %v", pull, err)
	}
	_, apiErr := client.FindPull(t.Context(), "b", "")
	_, gitErr := client.Branches(t.Context(), haultest.New(t).Quarantine())
	if apiErr == nil || gitErr == nil || reached.Load() {
		t.Errorf("got %v and %v, and the other server was reached: %v", apiErr, gitErr, reached.Load())
	}
}

// work brings the commits that a script makes into the quarantine.
func work(t *testing.T, b *branches.Branch, script string) {
	haultest.Run(t, b, script)
	in, err := haul.Out(t.Context(), b, haultest.Inside(b), "")
	must(t, err)
	must(t, in.Accept(t.Context()))
}

func TestDescribe(t *testing.T) {
	b := haultest.New(t)
	check := func(wantTitle, wantBody string) {
		t.Helper()
		title, body, err := Describe(t.Context(), b.Quarantine(), b.Tip, b.Start, mask.New(mask.Values{Hidden: []string{token}}))
		if err != nil || title != wantTitle || body != wantBody {
			t.Errorf("got %.300q, %.300q, %v", title, body, err)
		}
	}
	work(t, b, `git commit -q --allow-empty -m $'Use `+token+` \e[2J'`)
	check(`Use *** \x1b[2J`, "")
	work(t, b, "git commit -q --allow-empty -m 'Second' -m '````' -m '@all, fixes #1'")
	check(`Use *** \x1b[2J`, "`````text\nUse *** \\x1b[2J\n\nSecond\n\n````\n\n@all, fixes #1\n`````\n")
	b.Start = b.Tip
	ticks := strings.Repeat("`", 300)
	work(t, b, "git commit -q --allow-empty -m Long -m '"+ticks+"'")
	check("Long", ticks[:201]+"text\nLong\n\n"+ticks[:200]+" "+ticks[:100]+"\n"+ticks[:201]+"\n")
	b.Start = b.Tip
	work(t, b, `{ yes é | head -300 | tr -d '\n'; echo; yes xxxxxxxxx | head -500000; } | git commit -q --allow-empty -F -`)
	check(strings.Repeat("é", 250)+"…", "```text\n"+strings.Repeat("é", 300)+strings.Repeat("\nxxxxxxxxx", 1970)+"…\n```\n")
}

func TestOnlyNewCommitsCount(t *testing.T) {
	b := haultest.New(t)
	commit := func(digit string) blobs.Pointer {
		hash := strings.Repeat(digit, 64)
		work(t, b, `printf 'version https://git-lfs.github.com/spec/v1\noid sha256:`+hash+`\nsize 5\n' >big; echo $RANDOM >a; git add .; git commit -qm x`)
		return blobs.Pointer{Hash: hash, Size: 5}
	}
	commit("1")
	published := []string{strings.Repeat("f", 40), b.Tip, ""}
	replaced, last := commit("2"), commit("3")
	if pointers, err := Pointers(t.Context(), b.Quarantine(), b.Tip, published); err != nil || !slices.Equal(pointers, []blobs.Pointer{last, replaced}) {
		t.Errorf("got %v, %v", pointers, err)
	}
	if count, err := CountBeyond(t.Context(), b.Quarantine(), b.Tip, published); err != nil || count != 2 {
		t.Errorf("got %v, %v", count, err)
	}
}

func TestLFSContentThatKoloniLacks(t *testing.T) {
	pointer := blobs.Pointer{Hash: strings.Repeat("1", 64), Size: 5}
	for more, says := range map[string]string{
		``: "", `, "actions": {"upload": {"href": "/"}}`: "neither koloni nor", `, "error": {"code": 422, "message": "Too big"}`: "Too big", `, "size": 6`: "as GitHub does",
	} {
		client := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			object, _ := json.Marshal(pointer)
			fmt.Fprintf(w, `{"objects": [%s%s}]}`, object[:len(object)-1], more)
		})
		err := client.Upload(t.Context(), &branches.Branch{Dir: t.TempDir()}, []blobs.Pointer{pointer})
		if (err == nil) != (says == "") || err != nil && !strings.Contains(err.Error(), says) {
			t.Errorf("%s: %v", more, err)
		}
	}
}

// withLFSObjects returns a Branch that has an object of one byte for each digit.
func withLFSObjects(t *testing.T, digits ...string) (b *branches.Branch, pointers []blobs.Pointer) {
	b = haultest.New(t)
	for _, digit := range digits {
		pointers = append(pointers, blobs.Pointer{Hash: strings.Repeat(digit, 64), Size: 1})
		path := haul.LFSFile(filepath.Join(b.Quarantine().Dir, "lfs", "objects"), strings.Repeat(digit, 64))
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(digit), 0o600))
	}
	return b, pointers
}

func TestLFSAddressesThatExpireAreAskedForAgain(t *testing.T) {
	b, pointers := withLFSObjects(t, "1", "2", "3")
	for expiry, want := range map[string]string{
		`"expires_in": 900`: "batch 1 2 3", `"expires_in": 1`: "batch 1 batch 2 batch 3", `"expires_at": "2001-01-01T00:00:00Z"`: "batch 1 batch 2 batch 3",
	} {
		var got []string
		client := serve(t, func(w http.ResponseWriter, r *http.Request) {
			got = append(got, filepath.Base(r.URL.Path))
			var objects []string
			for _, p := range pointers {
				objects = append(objects, fmt.Sprintf(`{"oid": %q, "size": 1, "actions": {"upload": {"href": "http://%s/%.1[1]s", %[3]s}}}`, p.Hash, r.Host, expiry))
			}
			fmt.Fprintf(w, `{"objects": [%s]}`, strings.Join(objects, ","))
		})
		if err := client.Upload(t.Context(), b, pointers); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: %q, %v", expiry, got, err)
		}
	}
}

// An lfsCase has a patient client upload one object. The addresses of the nth batch end in n.
type lfsCase struct {
	// uploadLife and verifyLife are in seconds.
	uploadLife, verifyLife int
	// limited is the request that meets a rate limit, once.
	limited string
	// hasIt says that a later batch finds the object on the server.
	hasIt bool
	want  string
}

func (c lfsCase) run(t *testing.T) {
	t.Parallel()
	b, pointers := withLFSObjects(t, "1")
	var got []string
	batches := 0
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		name := filepath.Base(r.URL.Path)
		if got = append(got, name); name == c.limited {
			c.limited = ""
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		} else if name == "batch" {
			batches++
			actions := fmt.Sprintf(`"upload": {"href": "http://%s/put%d", "expires_in": %d}, "verify": {"href": "http://%[1]s/verify%[2]d", "expires_in": %[4]d}`, r.Host, batches, c.uploadLife, c.verifyLife)
			if c.hasIt && batches > 1 {
				actions = ""
			}
			fmt.Fprintf(w, `{"objects": [{"oid": %q, "size": 1, "actions": {%s}}]}`, pointers[0].Hash, actions)
		}
	})
	client.Patient = true
	if err := client.Upload(t.Context(), b, pointers); err != nil || strings.Join(got, " ") != c.want {
		t.Errorf("got %q, %v, want %q", got, err, c.want)
	}
}

func TestAPatientClientWaitsOutARateLimitOfLFS(t *testing.T) {
	t.Run("batch", lfsCase{limited: "batch", want: "batch batch put1 verify1"}.run)
	t.Run("upload", lfsCase{limited: "put1", want: "batch put1 put1 verify1"}.run)
	t.Run("upload that expires meanwhile", lfsCase{limited: "put1", uploadLife: 31, want: "batch put1 batch put2 verify2"}.run)
	t.Run("verify", lfsCase{limited: "verify1", want: "batch put1 verify1 verify1"}.run)
}

func TestAnLFSVerifyThatExpiresIsAskedForAgain(t *testing.T) {
	t.Run("during the upload", lfsCase{verifyLife: 1, want: "batch put1 batch verify2"}.run)
	t.Run("and is needed no more", lfsCase{verifyLife: 1, hasIt: true, want: "batch put1 batch"}.run)
}
