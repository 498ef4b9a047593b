package approvers

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/time/rate"
)

const (
	// By default a server gives each address 60 requests, and one more every
	// 5 seconds. The phone may share that address.
	requestBurst    = 40
	requestInterval = 6 * time.Second
	requestTimeout  = 30 * time.Second

	maxAttempts   = 4
	maxEventBytes = 64 << 10
)

// ntfy is a client of ntfy's publish and subscribe API.
type ntfy struct {
	service
	requests *rate.Limiter
	// The pause after a failure doubles, from the first to the longest.
	firstPause, longestPause time.Duration
	// longestSilence is when a stream counts as dead. Keepalives come every 45 seconds by default.
	longestSilence time.Duration
}

func newNtfy(s service) *ntfy {
	return &ntfy{
		service:        s,
		requests:       rate.NewLimiter(rate.Every(requestInterval), requestBurst),
		firstPause:     time.Second,
		longestPause:   30 * time.Second,
		longestSilence: 2 * time.Minute,
	}
}

// show publishes a notification, and withdraws it when ctx ends. If it cannot
// publish, it calls fail, which must end ctx.
func (n *ntfy) show(ctx context.Context, note notification, fail func(error)) {
	mayShow := false
	for attempt := 0; n.await(ctx, attempt); attempt++ {
		// The sequence id makes a second copy replace the first.
		err := n.send(http.MethodPost, "/", note)
		mayShow = mayShow || !isRejection(err)
		if err == nil {
			break
		}
		if isRejection(err) || attempt+1 == maxAttempts {
			fail(err)
		}
	}
	<-ctx.Done()
	if mayShow && n.await(context.Background(), 0) {
		// Servers before 2.16 cannot. The buttons are void all the same.
		_ = n.send(http.MethodDelete, "/"+note.Topic+"/"+note.SequenceID, nil)
	}
}

// send is not cut off when a card ends, or the withdrawal could overtake it.
func (n *ntfy) send(method, path string, body any) error {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	_, err := n.call(ctx, method, path, body)
	return err
}

// await waits until a request may follow so many failures. It is false if ctx ends first.
func (n *ntfy) await(ctx context.Context, failures int) bool {
	if ctx.Err() != nil {
		return false
	}
	// Limiter.Wait would give up early on a context with a deadline.
	turn := n.requests.Reserve()
	pause := turn.Delay()
	if failures > 0 {
		pause = max(pause, min(n.firstPause<<min(failures-1, 16), n.longestPause))
	}
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		turn.Cancel()
		return false
	}
}

// An event is a line of a topic's JSON stream.
type event struct {
	Event   string `json:"event"`
	Time    int64  `json:"time"`
	Message string `json:"message"`
}

// subscribe closes open once it listens, and then gives hear each message of a
// topic at least once. It returns when ctx ends or the server is of no use.
func (n *ntfy) subscribe(ctx context.Context, topic string, open chan<- struct{}, hear func(string)) error {
	var since string
	for failures := 0; n.await(ctx, failures); failures++ {
		err := n.stream(ctx, "/"+topic+"/json"+since, func(e event) {
			switch {
			case e.Event == "open" && since == "":
				// Each later stream starts from here, by the server's own clock.
				since = "?since=" + strconv.FormatInt(e.Time, 10)
				close(open)
			case e.Event == "keepalive":
				failures = 0
			case e.Event == "message":
				hear(e.Message)
			}
		})
		if isRejection(err) || since == "" && failures+1 >= maxAttempts {
			return err
		}
	}
	return ctx.Err()
}

// stream handles the events of one connection, and returns why it ended.
func (n *ntfy) stream(ctx context.Context, path string, handle func(event)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(n.longestSilence, func() { cancel(errors.New("the server went silent")) })
	defer silence.Stop()
	body, err := n.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewReaderSize(body, maxEventBytes)
	for {
		// A longer line comes in pieces, of which none is an event.
		line, _, err := lines.ReadLine()
		if err != nil {
			return cmp.Or(context.Cause(ctx), errors.New("the stream ended"))
		}
		silence.Reset(n.longestSilence)
		if e := (event{}); json.Unmarshal(line, &e) == nil {
			handle(e)
		}
	}
}
