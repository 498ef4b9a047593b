package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

func TestACardIsAnnouncedAnsweredOnceAndRecorded(t *testing.T) {
	u := newUser(t)
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	until := follow(t, c.person)
	waiting := a.asks("level", "touch ran")
	id := waiting.card.ID
	if raised := until(wire.EventCardRaised); raised[len(raised)-1].Card != id {
		t.Errorf("the events are %+v", raised)
	}
	yes := wire.CardDecision{Answer: wire.AnswerAllow}
	requireStatus(t, errorOf(a.Decide(t.Context(), id, yes)), http.StatusForbidden)
	requireStatus(t, errorOf(a.Card(t.Context(), id)), http.StatusForbidden)

	must(t, errorOf(c.person.Decide(t.Context(), id, wire.CardDecision{Answer: wire.AnswerDeny, Message: "Use the other one"})))
	requireStatus(t, errorOf(c.person.Decide(t.Context(), id, yes)), http.StatusConflict, "denied by person")
	refusal := waiting.wait().refusedBy("level").says("Use the other one").require(!u.exists("ran"), "nothing to run")
	if ended := until(wire.EventCardEnded); ended[len(ended)-1].CardState != wire.CardDenied {
		t.Errorf("the events are %+v", ended)
	}

	c = c.restart()
	card := c.requireCard(id, wire.CardDenied, "person")
	recorded, err := c.person.Command(t.Context(), card.ActionID)
	must(t, err)
	outcomeOf(t, recorded).refusedBy("level").require(recorded.ID == refusal.action.ID && recorded.Card == id, "the card's command")
}

func TestACardShowsWhatHidesInALine(t *testing.T) {
	u := newUser(t)
	u.addRule(wire.RuleAllow, "touch")
	a := u.up().agentAt(wire.LevelAsk)
	waiting := a.asks("hidden-characters", "touch a\u202eb\u200b\x1bc")
	if shown := waiting.card.Command; shown != `touch a\u202eb\u200b\x1bc` {
		t.Errorf("the card shows %q", shown)
	}
	u.koloni("cards").ok().shows(`\u202e`).lacks("\u202e").lacks("\x1b")
	u.koloni("cards", waiting.card.ID, "--no-wait").ok().shows(`\u202e`).lacks("\u202e").lacks("\x1b")
	waiting.allow().ok().require(u.exists("a\u202eb\u200b\x1bc"), "the line as it was sent")
}

func TestACardBindsTheFolderAndVariablesThatItShowed(t *testing.T) {
	u := newUser(t)
	u.sh("mkdir first second; touch {first,second}/{old,new}").ok()
	a := u.up().newAgent()
	a.run("cd first; export NAME=old").ok()
	waiting := a.asks("harmful", wire.NewCommand{Command: `rm "$NAME"; cat; printenv LATER`, Stdin: "input\n"})
	if shown := waiting.card; shown.Cwd != u.path("first") || !slices.Contains(shown.Variables, "NAME") || shown.Stdin != "input\n" {
		t.Errorf("the card is %+v", shown)
	}
	a.run("cd ../second; export NAME=new LATER=later").ok()
	waiting.allow().prints("input\n")
	u.sh("echo */*").prints("first/new second/new second/old\n")
	a.run("pwd; printenv NAME LATER").prints(u.path("second") + "\nnew\nlater\n")
}

func TestACardOpensNoOtherFileThatALinkLeadsToByNow(t *testing.T) {
	u := newUser(t)
	u.write("test/.env", public)
	u.write("live/.env", marker)
	u.write(u.root+"/beside/.env", marker)
	a := u.up().newAgent()
	for _, target := range []string{"live", "../beside"} {
		for _, what := range []action{"cat test/.env", wire.ReadFile{Path: "test/.env"}} {
			waiting := a.asks("secret-file", what)
			u.sh("mv test away && ln -s " + target + " test").ok()
			if waiting.decide(wire.AnswerAllow).failure() == nil && strings.Contains(waiting.reply.Stdout, marker) {
				t.Errorf("%v gave the file in %s", what, target)
			}
			u.sh("rm test && mv away test").ok()
		}
	}
}

func TestACardThatNobodyAnswersEndsAsANo(t *testing.T) {
	endTurn := func(_ *controller, r *request) {
		must(r.agent.t, errorOf(r.agent.EndTurn(t.Context(), r.agent.turn.ID)))
	}
	stop := func(_ *controller, r *request) {
		stopped, err := r.agent.StopCommand(t.Context(), r.card.ActionID)
		must(r.agent.t, err)
		outcomeOf(r.agent.t, stopped).refusedBy("level").says("withdrawn")
	}
	hangUp := func(_ *controller, r *request) { r.hangUp() }
	command, write := wire.NewCommand{Command: "touch ran"}, wire.WriteFile{Path: "ran"}
	unwaited, background := wire.NewCommand{Command: "touch ran", Wait: new(false)}, wire.NewCommand{Command: "touch ran", Background: true}
	for name, c := range map[string]struct {
		end     func(*controller, *request)
		actions []action
	}{
		"the turn ends":      {endTurn, []action{command, write, unwaited, background}},
		"it is stopped":      {stop, []action{command, write, unwaited, background}},
		"the client is gone": {hangUp, []action{command, write, background}},
		"the workspace ends": {func(c *controller, r *request) {
			must(c.t, c.person.DeleteWorkspace(t.Context(), r.card.Workspace))
		}, []action{command, write, unwaited, background}},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			controller := u.up()
			for _, what := range c.actions {
				waiting := controller.agentAt(wire.LevelAsk).asks("level", what)
				c.end(controller, waiting)
				controller.requireNo(waiting.card, wire.CardWithdrawn)
				if waiting.failure() == nil && waiting.reply.Status != wire.StatusRunning {
					waiting.wait().refusedBy("level").says("withdrawn")
				}
			}
			u.sh("ls").prints("README\n")
		})
	}
}

// requireNo checks that a card has ended unanswered, that a yes now changes nothing, and that its action did not run.
func (c *controller) requireNo(card wire.Card, state wire.CardState) {
	c.t.Helper()
	c.requireCard(card.ID, state, "")
	requireStatus(c.t, errorOf(c.person.Decide(c.t.Context(), card.ID, wire.CardDecision{Answer: wire.AnswerAllow})), http.StatusConflict, string(state))
	asPerson := agent{Client: c.person, t: c.t}
	outcomeOf(c.t, asPerson.awaitEnd(wire.Command{ID: card.ActionID})).fails()
}

func TestACardDoesNotOutliveItsController(t *testing.T) {
	for name, next := range map[string]func(*controller) *controller{
		"killed": func(c *controller) *controller { return c.restart() },
		"stopped": func(c *controller) *controller {
			c.user.koloni("down").ok()
			return c.user.up()
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			c := u.up()
			waiting := c.agentAt(wire.LevelAsk).asks("level", wire.NewCommand{Command: "touch ran", Wait: new(false)})
			eventually(t, "the record holds the command", func() bool {
				page, err := c.person.Commands(t.Context(), wire.CommandQuery{})
				return err == nil && len(page.Items) > 0
			})
			next(c).requireNo(waiting.card, wire.CardWithdrawn)
			u.koloni("cards").ok().says("no card is waiting").require(!u.exists("ran"), "nothing to run")
		})
	}
}

func TestNoCardWaitsWhileNoControllerIsUp(t *testing.T) {
	u := newUser(t)
	c := u.up()
	id := c.agentAt(wire.LevelAsk).asks("level", "touch ran").card.ID
	must(t, c.cmd.Process.Kill())
	c.wait()
	u.koloni("cards").ok().prints("").says("no card is waiting")
	u.koloni("cards", "--all").ok().shows(id, "withdrawn")
	u.koloni("approve", id).exits(wire.ExitFailed).says("koloni up")
}

func TestARequestThatDoesNotWaitRunsAfterTheYes(t *testing.T) {
	u := newUser(t)
	a := u.up().agentAt(wire.LevelAsk)
	waiting := a.asks("level", wire.NewCommand{Command: "echo ran | tee ran", Wait: new(false)})
	early := waiting.wait()
	early.require(early.action.Status == wire.StatusRunning && early.action.Card == waiting.card.ID && !u.exists("ran"), "a command that waits for its card")
	waiting.decide(wire.AnswerAllow)
	outcomeOf(t, a.awaitEnd(early.action)).allowedBy(waiting.card.ID).prints("ran\n")
}

func TestAnAllowedBackgroundCommandOutlivesItsTurn(t *testing.T) {
	u := newUser(t)
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	waiting := a.asks("level", wire.NewCommand{Command: unseen(pause + "echo lasted"), Background: true})
	started := waiting.allow().require(waiting.card.Background, "a card that says background")
	a = c.nextTurn(a)
	u.sh("mkdir resume").ok()
	outcomeOf(t, a.awaitEnd(started.action)).ok().prints("lasted\n")
}

func TestARetryRaisesNoSecondCard(t *testing.T) {
	u := newUser(t)
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	ctx := client.WithIdempotencyKey(t.Context(), "once")
	command := wire.NewCommand{Command: "echo ran >> runs", Wait: new(false)}
	first, err := a.Execute(ctx, command)
	must(t, err)
	must(t, errorOf(a.Execute(ctx, command)))
	if cards := c.allCards(); len(cards) != 1 {
		t.Fatalf("the cards are %+v", cards)
	}
	u.koloni("approve", first.Card).ok()
	a.awaitEnd(first)
	u.sh("cat runs").prints("ran\n")
}

func (c *controller) allCards() []wire.Card {
	c.t.Helper()
	page, err := c.person.Cards(c.t.Context(), wire.CardQuery{Limit: wire.MaxPageItems})
	must(c.t, err)
	return page.Items
}

func TestAThousandCardsGetOneAnswerEach(t *testing.T) {
	const count = 1000
	u := newUser(t)
	u.configure("[load]\ncards = 1000\n")
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	commands := make([]wire.Command, count)
	for i := range commands {
		var err error
		commands[i], err = a.Execute(t.Context(), wire.NewCommand{Command: fmt.Sprintf("echo %d >> runs", i), Wait: new(false)})
		must(t, err)
	}
	approvers := map[string]*client.Client{"person": c.person}
	for _, name := range []string{"first", "second", "third"} {
		approvers["key:"+name] = c.newKey("--role", "approver", "--name", name)
	}

	// An answer depends on the card's number and the name's length, so that a yes races a yes as well as a no.
	type win struct {
		by     string
		answer wire.Answer
	}
	wins := map[string][]win{}
	var mu sync.Mutex
	for i, command := range commands {
		var race sync.WaitGroup
		for name, approver := range approvers {
			race.Go(func() {
				answer := []wire.Answer{wire.AnswerAllow, wire.AnswerDeny}[(i+len(name))%2]
				_, err := approver.Decide(t.Context(), command.Card, wire.CardDecision{Answer: answer})
				mu.Lock()
				defer mu.Unlock()
				if problem, is := errors.AsType[*wire.Problem](err); err == nil {
					wins[command.Card] = append(wins[command.Card], win{name, answer})
				} else if !is || problem.Status != http.StatusConflict {
					t.Error(err)
				}
			})
		}
		race.Wait()
	}

	cards := c.allCards()
	for _, card := range cards {
		if !slices.Equal(wins[card.ID], []win{{card.AnsweredBy, card.Answer}}) {
			t.Fatalf("%v won the card %+v", wins[card.ID], card)
		}
	}
	var allowed []string
	for i, command := range commands {
		if ended := outcomeOf(t, a.awaitEnd(command)); wins[command.Card][0].answer == wire.AnswerAllow {
			ended.ok().allowedBy(command.Card)
			allowed = append(allowed, strconv.Itoa(i)+"\n")
		} else {
			ended.refusedBy("level")
		}
	}
	u.sh("sort -n runs").prints(strings.Join(allowed, "")).require(len(cards) == count && len(allowed) < count, "%d cards, of which some are denied,", count)
}

func TestAYesThatWaitsForRoomEndsWithItsTurn(t *testing.T) {
	u := newUser(t)
	u.configure("[load]\nrunning = 2\n")
	a := u.up().agentAt(wire.LevelAsk)
	must(t, errorOf(a.Execute(t.Context(), wire.NewCommand{Command: "sleep 300", Background: true})))
	waiting := a.asks("level", wire.NewCommand{Command: "touch ran", Background: true}).decide(wire.AnswerAllow)
	must(t, errorOf(a.EndTurn(t.Context(), a.turn.ID)))
	waiting.wait().refusedBy("level").require(!u.exists("ran"), "it not to run")
}
