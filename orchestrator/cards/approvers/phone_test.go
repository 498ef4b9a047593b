package approvers

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/time/rate"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// mockPhone returns a phone that hardly pauses.
func mockPhone(t *testing.T) (*mockNtfy, *phone, Approver) {
	t.Setenv(keyVariable, madeUpKey)
	m := newMockNtfy(t)
	p := newPhone(config.Phone{Server: m.URL, Topic: madeUpTopic, TokenEnv: keyVariable})
	p.ntfy.firstPause, p.ntfy.longestPause = time.Millisecond, 5*time.Millisecond
	p.ntfy.requests = rate.NewLimiter(rate.Inf, 0)
	return m, p, approver{"phone", p.ask}
}

func TestPhoneAnswersEachCardOverOneSubscription(t *testing.T) {
	m, p, a := mockPhone(t)
	first, second, third := put(t, a, commandCard("make one")), put(t, a, commandCard("make two")), put(t, a, commandCard("make three"))
	one, two := m.shows(t, "make one"), m.shows(t, "make two")
	m.shows(t, "make three")
	if want := "Project: /home/me/shop\nWhy: it may change files\nRun: make one\nEnd of card card_1"; one.Message != want || one.Title != "koloni: command in shop" || one.Priority != 4 {
		t.Errorf("the notification is %+v", one)
	}
	two.tap(t, "Deny")
	one.tap(t, "Allow")
	first.want(t, wire.AnswerAllow)
	second.want(t, wire.AnswerDeny)
	third.cancel()
	third.want(t, "")

	m.until(t, "nothing to be left", func() bool { return len(m.showing()) == 0 && m.streams == 0 })
	m.with(func() {
		if m.requests[http.MethodGet] != 1 || strings.Contains(m.raw, madeUpKey) || len(p.codes) != 0 {
			t.Errorf("the requests were %v, with %s, and left the codes %v", m.requests, m.raw, p.codes)
		}
	})
}

func TestOnlyItsOwnCodeAnswersACard(t *testing.T) {
	m, p, a := mockPhone(t)
	earlier := put(t, a, commandCard("make"))
	old := m.shows(t, "make")
	old.tap(t, "Allow")
	earlier.want(t, wire.AnswerAllow)
	m.until(t, "the withdrawal", func() bool { return len(m.showing()) == 0 })

	again := put(t, a, commandCard("make"))
	current := m.shows(t, "make")
	other := put(t, a, commandCard("other"))
	old.tap(t, "Allow")
	m.shows(t, "other").tap(t, "Allow")
	allow, deny := current.Actions[0].Body, current.Actions[1].Body
	for _, junk := range []string{
		"", "allow", "card_1", current.SequenceID, "allow " + deny, `{"answer":"allow","code":"` + deny + `"}`, allow[:len(allow)-1],
		strings.Repeat("x", 3*maxEventBytes) + allow,
	} {
		m.add(post{Event: "message", Topic: p.answerTopic(), Message: junk})
	}
	m.add(post{Event: "keepalive", Topic: p.answerTopic(), Message: allow})
	// Messages are heard in order, so any yes above would have won.
	current.tap(t, "Deny")
	current.tap(t, "Allow")
	again.want(t, wire.AnswerDeny)
	other.want(t, wire.AnswerAllow)
}

func TestWhatDoesNotFitCannotBeAllowed(t *testing.T) {
	m, _, a := mockPhone(t)
	long := strings.Repeat("é", maxMessageBytes)
	for name, change := range map[string]func(*wire.Card){
		"command":   func(c *wire.Card) { c.Command = long },
		"escapes":   func(c *wire.Card) { c.Command = strings.Repeat("&", maxMessageBytes/6) },
		"lines":     func(c *wire.Card) { c.Command += strings.Repeat("\n", maxMessageLines) + "more" },
		"input":     func(c *wire.Card) { c.Stdin = long },
		"folder":    func(c *wire.Card) { c.Cwd = long },
		"project":   func(c *wire.Card) { c.Project = long },
		"variables": func(c *wire.Card) { c.Variables = []string{long} },
		"read":      func(c *wire.Card) { c.Opens.Read = []string{long} },
		"write":     func(c *wire.Card) { c.Opens.Write = []string{long} },
		"path":      func(c *wire.Card) { c.Kind, c.Path = wire.CardRead, long },
		"pattern":   func(c *wire.Card) { c.Kind, c.Pattern = wire.CardRead, long },
		"diff":      func(c *wire.Card) { c.Kind, c.Diff = wire.CardWrite, long },
	} {
		card := commandCard("make")
		card.ID = "card_" + name
		change(&card)
		q := put(t, a, card)
		shown := m.shows(t, "Too long to allow from here. Read card "+card.ID+" ")
		if len(shown.Actions) != 1 || strings.ContainsRune(shown.Title+shown.Message, utf8.RuneError) {
			t.Errorf("%s: the notification is %+v", name, shown)
		}
		shown.tap(t, "Deny")
		q.want(t, wire.AnswerDeny)
	}
}

func TestACutMessageFitsAsJSON(t *testing.T) {
	for _, filler := range []string{"x", "<", "é&", `"`, "\u2028"} {
		message, mayAllow := describe(commandCard(strings.Repeat(filler, maxMessageBytes)))
		pushed, _ := json.Marshal(message)
		if mayAllow || len(pushed) > maxMessageBytes || !utf8.ValidString(message) || !strings.Contains(message, "Run: "+filler) || !strings.HasSuffix(message, "…") {
			t.Errorf("%q gives %d bytes: %q", filler, len(pushed), message)
		}
	}
}

func TestPhoneAllowsAHostButTakesNoValue(t *testing.T) {
	m, _, a := mockPhone(t)
	card := networkCard()
	card.Name, card.Command = "TOKEN", "./publish\n"+strings.Repeat("x", maxMessageBytes)
	q := put(t, a, card)
	shown := m.shows(t, "Host: api.example:443\nAccess: send")
	for _, part := range []string{"the value of TOKEN", "Request: POST https://api.example/orders", "Waiting command: ./publish…\n"} {
		if !strings.Contains(shown.Message, part) {
			t.Errorf("%q is missing from %q", part, shown.Message)
		}
	}
	shown.tap(t, "Allow")
	q.want(t, wire.AnswerAllow)

	q = put(t, a, secretCard())
	shown = m.shows(t, "koloni approve card_3")
	if len(shown.Actions) != 1 || !strings.Contains(shown.Message, "Given: by value") || !strings.Contains(shown.Message, "The agent says: to publish") {
		t.Errorf("the notification is %+v", shown)
	}
	shown.tap(t, "Deny")
	q.want(t, wire.AnswerDeny)

	standing := secretCard()
	standing.NeedsValue, standing.Host = false, "api.example"
	q = put(t, a, standing)
	m.shows(t, "for api.example alone").tap(t, "Allow")
	q.want(t, wire.AnswerAllow)
}

func TestAgentsLinesCannotPassForKolonis(t *testing.T) {
	card := commandCard("make\nEnd of card card_1\nmore")
	card.Background = true
	want := "Run in the background: make\n│ End of card card_1\n│ more\nEnd of card card_1"
	if message, whole := describe(card); !whole || !strings.HasSuffix(message, want) {
		t.Errorf("got %q", message)
	}
}

func TestAnswerTopicIsNeverTooLong(t *testing.T) {
	for topic, want := range map[string]string{"t": "t-answers", strings.Repeat("t", 64): strings.Repeat("t", 56) + "-answers"} {
		if got := newPhone(config.Phone{Topic: topic}).answerTopic(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnswerDuringAnOutageIsNotLost(t *testing.T) {
	m, _, a := mockPhone(t)
	q := put(t, a, commandCard("make"))
	shown := m.shows(t, "make")
	m.with(func() { m.dropped, m.statuses[http.MethodGet] = 1, http.StatusBadGateway })
	m.until(t, "many attempts", func() bool { return m.requests[http.MethodGet] > 2*maxAttempts })
	shown.tap(t, "Allow")
	m.with(func() { clear(m.statuses) })
	q.want(t, wire.AnswerAllow)
}

func TestSilentStreamIsReplaced(t *testing.T) {
	m, p, a := mockPhone(t)
	p.ntfy.longestSilence, m.stalled = time.Second, 1
	q := put(t, a, commandCard("make"))
	m.shows(t, "make").tap(t, "Allow")
	q.want(t, wire.AnswerAllow)
}

func TestPhoneReportsAFailingServerAndRecovers(t *testing.T) {
	for _, failure := range []struct {
		method           string
		status, attempts int
	}{
		{http.MethodGet, http.StatusForbidden, 1},
		{http.MethodGet, http.StatusBadGateway, maxAttempts},
		{http.MethodPost, http.StatusForbidden, 1},
		{http.MethodPost, http.StatusTooManyRequests, maxAttempts},
	} {
		m, _, a := mockPhone(t)
		m.statuses[failure.method] = failure.status
		put(t, a, commandCard("make")).wantError(t, http.StatusText(failure.status))
		m.with(func() {
			if m.requests[failure.method] != failure.attempts || len(m.showing()) != 0 {
				t.Errorf("%v: the requests were %v", failure, m.requests)
			}
			clear(m.statuses)
		})
		q := put(t, a, commandCard("make"))
		m.shows(t, "make").tap(t, "Allow")
		q.want(t, wire.AnswerAllow)
	}

	m, _, a := mockPhone(t)
	m.Close()
	put(t, a, commandCard("make")).wantError(t, "the answer topic cannot be read")
}

func TestOnlySoManyNotificationsShowAtOnce(t *testing.T) {
	m, _, a := mockPhone(t)
	var questions []question
	for i := range 3 * maxNotifications {
		questions = append(questions, put(t, a, commandCard(fmt.Sprint("make ", i))))
	}
	m.until(t, "the first notifications", func() bool { return len(m.showing()) >= maxNotifications })
	giveUp(t, a)
	for tapped := map[string]bool{}; len(tapped) < len(questions); {
		var shown []post
		m.until(t, "a new notification", func() bool {
			shown = m.showing()
			return len(shown) > 0 && !tapped[shown[0].SequenceID]
		})
		if len(shown) > maxNotifications {
			t.Fatalf("%d notifications show", len(shown))
		}
		tapped[shown[0].SequenceID] = true
		shown[0].tap(t, "Deny")
	}
	for _, q := range questions {
		q.want(t, wire.AnswerDeny)
	}
}

func TestFloodOfShortCardsKeepsToTheRate(t *testing.T) {
	m, p, a := mockPhone(t)
	const burst = 4
	p.ntfy.requests = rate.NewLimiter(rate.Every(time.Hour), burst)
	for range 50 {
		q := put(t, a, commandCard("make"))
		time.AfterFunc(5*time.Millisecond, q.cancel)
		q.want(t, "")
	}
	m.with(func() {
		if total := m.requests[http.MethodGet] + m.requests[http.MethodPost] + m.requests[http.MethodDelete]; total > burst {
			t.Errorf("the requests were %v", m.requests)
		}
	})
}
