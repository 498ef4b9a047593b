package queue

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func runs(p *Place) bool {
	select {
	case <-p.Ready():
		return true
	default:
		return p.Ready() == nil
	}
}

// flood joins until it is refused.
func flood(q *Queue, r Request, limits Limits) (running, waiting []*Place) {
	for {
		switch p, err := q.Join(r, limits); {
		case err != nil:
			return running, waiting
		case runs(p):
			running = append(running, p)
		default:
			waiting = append(waiting, p)
		}
	}
}

func TestEachFlooderGetsHalfOfWhatIsLeft(t *testing.T) {
	var q Queue
	limits := Limits{Running: 16, Queued: 64}
	for i, lane := range []string{"a", "b", "c"} {
		if running, waiting := flood(&q, Request{Lane: lane}, limits); len(running) != 8>>i || len(waiting) != 32>>i {
			t.Errorf("%s runs %d, and %d wait", lane, len(running), len(waiting))
		}
	}
	if p, err := q.Join(Request{Lane: "modest"}, limits); err != nil || !runs(p) {
		t.Errorf("one more lane has to wait: %v", err)
	}
	if got := q.Load(); got != (wire.Load{Running: 15, Queued: 56, Refused: 3}) {
		t.Errorf("the load is %+v", got)
	}
}

func TestLanesAreServedInRotationAndEachInOrder(t *testing.T) {
	var q Queue
	limits := Limits{Running: 1, Queued: 100}
	last, _ := q.Join(Request{Lane: "first"}, limits)
	waiting := map[string]*Place{}
	for name := range strings.FieldsSeq("a1 a2 a3 a4 b1 b2 b3 c1") {
		waiting[name], _ = q.Join(Request{Lane: name[:1]}, limits)
	}
	waiting["b2"].Leave()
	var order []string
	for range 7 {
		last.Leave()
		for name, p := range waiting {
			if runs(p) && !slices.Contains(order, name) {
				order, last = append(order, name), p
			}
		}
	}
	if got := strings.Join(order, " "); got != "a1 b1 c1 a2 b3 a3 a4" {
		t.Errorf("the order is %s", got)
	}
}

func TestLargeRequestsFillTheQueueSoonerButAPromiseIsKept(t *testing.T) {
	var q Queue
	limits := Limits{Running: 2, Queued: 64}
	_, waiting := flood(&q, Request{Bytes: 7 * weightBytes}, limits)
	if _, err := q.Join(Request{}, limits); len(waiting) != 4 || !errors.Is(err, ErrFull) {
		t.Errorf("%d wait, and one more gives %v", len(waiting), err)
	}
	if _, err := q.Join(Request{Promised: true}, limits); err != nil {
		t.Error(err)
	}
}

func TestNoPlaceIsLostOrLeftIdle(t *testing.T) {
	var q Queue
	var places []*Place
	random, limits := rand.New(rand.NewPCG(1, 2)), Limits{Running: 8, Queued: 16}
	for range 20_000 {
		before := q.Load().Running
		if random.IntN(200) == 0 {
			limits.Running = 2 + random.IntN(12)
		}
		if i := random.IntN(40); i < len(places) {
			places[i].Leave()
			places[i].Leave()
			places = slices.Delete(places, i, i+1)
		} else if p, err := q.Join(Request{Lane: "abcde"[random.IntN(5):]}, limits); err == nil {
			places = append(places, p)
		}
		waiting := slices.DeleteFunc(slices.Clone(places), runs)
		load := q.Load()
		if load.Queued != len(waiting) || load.Running != len(places)-len(waiting) || load.Running > max(before, q.limits.Running) || load.Queued > limits.Queued {
			t.Fatalf("of %d, %d wait, and the load is %+v", len(places), len(waiting), load)
		}
		if slices.ContainsFunc(waiting, func(p *Place) bool { return q.mayRun(p.lane) }) {
			t.Fatal("one waits that could run")
		}
	}
	for _, p := range places {
		p.Leave()
	}
	if len(q.lanes)+q.rotation.Len()+q.weight+q.load.Running != 0 {
		t.Errorf("left over: %d lanes, and %+v", len(q.lanes), q.load)
	}
}
