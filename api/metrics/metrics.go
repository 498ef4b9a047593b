// Package metrics counts what a controller does, and writes it in Prometheus's
// text format. Each label's values are a fixed list, so no caller's text gets in.
//
// It uses Prometheus's encoder without its client library, whose start would
// add half a millisecond to every koloni run.
package metrics

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator"
)

// ContentType is that of Text's result.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// bounds are those of a command's duration, in seconds.
var bounds = [...]float64{0.002, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600}

var outcomes = []string{"ok", "failed", string(wire.StatusRefused), string(wire.StatusTimedOut)}

// A Tally is safe for concurrent use, and its zero value is ready.
type Tally struct {
	mu                        sync.Mutex
	actions, cards, replies   counts
	turns, merges, held, lost float64
	canaries                  float64
	within                    [len(bounds)]uint64
	commands                  uint64
	seconds                   float64
}

// counts are by the values of up to two labels.
type counts map[[2]string]float64

func (c *counts) add(n float64, first, second string) {
	if *c == nil {
		*c = counts{}
	}
	(*c)[[2]string{first, second}] += n
}

// Count takes up an event.
func (t *Tally) Count(event wire.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch event.Type {
	case wire.EventCommandEnded, wire.EventFileAction, wire.EventRequestEnded:
		t.countAction(event)
	case wire.EventCardEnded:
		t.cards.add(1, string(event.CardKind), string(event.CardState))
	case wire.EventTurnStarted:
		t.turns++
	case wire.EventWorkspaceMerged:
		t.merges++
	case wire.EventFileHeld:
		t.held++
	case wire.EventCanaryTripped:
		t.canaries++
	case wire.EventGap:
		t.lost++
	}
}

func (t *Tally) countAction(event wire.Event) {
	outcome := string(event.Status)
	if event.Status == wire.StatusDone {
		if outcome = "failed"; event.ExitCode != nil && *event.ExitCode == 0 {
			outcome = "ok"
		}
	}
	t.actions.add(1, string(event.Action), outcome)
	if event.Action != wire.ActionCommand || event.Status == wire.StatusRefused {
		return
	}
	seconds := event.DurationMS / 1000
	t.commands, t.seconds = t.commands+1, t.seconds+seconds
	for i, bound := range bounds {
		if seconds <= bound {
			t.within[i]++
		}
	}
}

// CountReply takes up the status of an HTTP reply.
func (t *Tally) CountReply(status int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replies.add(1, strconv.Itoa(status), "")
}

// Text returns the counts, with the present state of the orchestrator and of this process.
func (t *Tally) Text(version string, started time.Time, now orchestrator.Census) ([]byte, error) {
	families := slices.Concat(t.families(), processFamilies(started), []*dto.MetricFamily{
		labelled(dto.MetricType_GAUGE, "koloni_build_info", "Always 1.", counts{{version}: 1}, "version"),
		gauge("koloni_actions_running", "Actions that run.", now.Running),
		gauge("koloni_actions_queued", "Actions that wait for a place to run.", now.Queued),
		counter("koloni_queue_refusals_total", "Actions that found the queue full.", float64(now.Refused)),
		gauge("koloni_cards_pending", "Cards that wait for an answer.", now.Cards),
		gauge("koloni_turns_live", "Turns that have not ended.", now.Turns),
		gauge("koloni_pool_ready_containers", "Containers that are prepared and unused.", now.Pool.Ready),
		labelled(dto.MetricType_COUNTER, "koloni_pool_takes_total", "Containers taken, by whether one was prepared.",
			counts{{"warm"}: float64(now.Pool.Warm), {"cold"}: float64(now.Pool.Cold)}, "container"),
	})
	if now.Record != nil {
		families = append(families,
			gauge("koloni_workspaces", "Workspaces in the record.", now.Record.Workspaces),
			gauge("koloni_record_bytes", "The size of the record, with its write-ahead log.", now.Record.Bytes))
	}
	slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	var text bytes.Buffer
	for _, family := range families {
		if len(family.Metric) == 0 {
			continue
		}
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

func (t *Tally) families() []*dto.MetricFamily {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A rate misses the first event of a series that was not there at 0.
	for _, outcome := range outcomes {
		t.actions.add(0, string(wire.ActionCommand), outcome)
	}
	t.replies.add(0, "429", "")
	t.replies.add(0, "500", "")
	durations := &dto.Histogram{SampleCount: new(t.commands), SampleSum: new(t.seconds)}
	for i, bound := range bounds {
		durations.Bucket = append(durations.Bucket, &dto.Bucket{UpperBound: new(bound), CumulativeCount: new(t.within[i])})
	}
	return []*dto.MetricFamily{
		labelled(dto.MetricType_COUNTER, "koloni_actions_total", "Commands and other actions that have ended.", t.actions, "action", "outcome"),
		labelled(dto.MetricType_COUNTER, "koloni_cards_total", "Cards that have ended.", t.cards, "kind", "state"),
		labelled(dto.MetricType_COUNTER, "koloni_http_replies_total", "Replies of the API.", t.replies, "code"),
		counter("koloni_turns_total", "Turns that have started.", t.turns),
		counter("koloni_merges_total", "Workspaces that were merged.", t.merges),
		counter("koloni_held_files_total", "Steering files that were moved out of a project.", t.held),
		counter("koloni_canary_trips_total", "Requests that would have carried a turn's made-up key out.", t.canaries),
		counter("koloni_event_gaps_total", "Times that events came too fast to be counted.", t.lost),
		{Name: new("koloni_command_duration_seconds"), Help: new("How long commands ran."), Type: dto.MetricType_HISTOGRAM.Enum(), Metric: []*dto.Metric{{Histogram: durations}}},
	}
}
