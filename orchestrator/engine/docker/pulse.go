package docker

import (
	"context"
	"errors"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

// longestCall bounds a call to a daemon that answers pings all the while.
const longestCall = time.Minute

// A pulse pings the daemon for as long as anything depends on it. A container's
// streams pass through the daemon, and would stall without a word.
type pulse struct {
	// alive ends, with the cause, when the daemon hangs.
	alive context.Context
	end   context.CancelCauseFunc
	users int
}

// feel returns a context that ends if the daemon hangs before done is called.
func (r *Runtime) feel(s *server) (alive context.Context, done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pulse == nil || r.pulse.alive.Err() != nil {
		r.pulse = new(pulse)
		r.pulse.alive, r.pulse.end = context.WithCancelCause(context.Background())
		go r.pulse.beat(s, r.patience)
	}
	p := r.pulse
	p.users++
	return p.alive, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if p.users--; p.users == 0 {
			p.end(nil)
		}
	}
}

// beat takes two silences for a hang, since this process may have been stopped during one.
func (p *pulse) beat(s *server, patience time.Duration) {
	for silences := 0; silences < 2; {
		if silences == 0 {
			select {
			case <-p.alive.Done():
				return
			case <-time.After(patience / 4):
			}
		}
		ctx, cancel := context.WithTimeout(p.alive, patience/2)
		_, _ = s.Ping(ctx) // a daemon that has gone ends its streams itself
		if silences++; !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			silences = 0
		}
		cancel()
	}
	p.end(fault.Unavailable.Errorf("%v has not answered for %v; restart it, then run the command again", s, patience))
}

// begin readies a few calls. Their context ends with ctx, and when the daemon hangs.
func (r *Runtime) begin(ctx context.Context) (s *server, calls context.Context, done func(), err error) {
	if s, err = r.connect(ctx); err != nil {
		return nil, nil, nil, err
	}
	alive, unfeel := r.feel(s)
	calls, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(alive, func() { cancel(context.Cause(alive)) })
	timer := time.AfterFunc(longestCall, func() {
		cancel(fault.Unavailable.Errorf("%v has taken more than %v over one container; restart it, then run the command again", s, longestCall))
	})
	return s, calls, func() { timer.Stop(); stop(); cancel(nil); unfeel() }, nil
}
