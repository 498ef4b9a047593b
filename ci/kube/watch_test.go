package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
)

// scripted returns a Cluster whose API server is a function. A reply of "" is a failure, and one of "..." never comes.
func scripted(t *testing.T, answer func(*http.Request) string) *Cluster {
	client := roundTripperFunc(func(r *http.Request) (*http.Response, error) {
		text := "..."
		if !strings.HasSuffix(r.URL.Path, "/events") {
			text = answer(r)
		} else if !r.URL.Query().Has("watch") {
			text = `{"metadata": {"resourceVersion": "1"}}`
		}
		switch text {
		case "...":
			<-r.Context().Done()
			return nil, r.Context().Err()
		case "":
			return nil, io.ErrUnexpectedEOF
		}
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(text))}, nil
	})
	t.Cleanup(func() { time.Sleep(time.Minute) }) // the bubble's, in which the watches end
	return &Cluster{options: Options{Wait: time.Hour}, server: &server{client: client, limiter: rate.NewLimiter(requestsPerSecond, 1)}}
}

const someJob = jobPrefix + "0123456789abcdef"

func podOf(job, uid, state string) string {
	return fmt.Sprintf(`{"metadata": {"name": "%s-x", "resourceVersion": "2", "ownerReferences": [{"name": %[1]q, "uid": %q, "controller": true}]},
		"status": {"containerStatuses": [{"state": {%q: {}}}]}}`, job, uid, state)
}

func TestOnlyTheJobsOwnPodIsTaken(t *testing.T) {
	t.Parallel()
	added := func(pod string) string { return `{"type": "ADDED", "object": ` + pod + "}" }
	const none, gone = `{"metadata": {"resourceVersion": "1"}}`, `{"type": "ERROR", "object": {"code": 410}}`
	waiting := added(podOf(someJob, "ours", "waiting"))
	for name, c := range map[string]struct {
		replies []string
		want    string
	}{
		"its own":                       {[]string{added(podOf(someJob, "ours", "running"))}, someJob + "-x<nil>"},
		"one of a longer name":          {[]string{added(podOf(someJob+"-more", "theirs", "running"))}, "did not start"},
		"one of a Job that replaced it": {[]string{added(podOf(someJob, "theirs", "running"))}, "replaced the Job"},
		"one that went unseen":          {[]string{waiting + gone, "", none}, "it was deleted"},
		"one behind a dead watch":       {[]string{waiting, "...", `{"items": [` + podOf(someJob, "ours", "running") + "]}"}, someJob + "-x<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				replies, followed := append([]string{none}, c.replies...), make(chan struct{})
				cluster := scripted(t, func(r *http.Request) (reply string) {
					if r.URL.Query().Has("watch") {
						<-followed
					}
					if reply = "..."; len(replies) > 0 {
						reply, replies = replies[0], replies[1:]
					}
					return reply
				})
				must(t, cluster.lookout.start(t.Context(), cluster.server, "caller"))
				changed := cluster.lookout.follow(someJob)
				close(followed)
				pod, err := cluster.awaitStart(t.Context(), someJob, "ours", changed, time.Now().Add(cluster.options.Wait))
				if got := pod + fmt.Sprint(err); !strings.Contains(got, c.want) {
					t.Errorf("it gives %s, want %q", got, c.want)
				}
			})
		})
	}
}

func TestATurnWaitsForItsShareOfRequests(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var methods string
		cluster := scripted(t, func(r *http.Request) string { methods += r.Method + " "; return "{}" })
		cluster.lookout.jobs = map[string]*followed{}
		for range 10_000 { // as the other turns of the largest batch do
			cluster.server.limiter.Reserve()
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		into := ci.Returns{Tell: func(text string) { t.Error(text) }}
		if _, err := cluster.runInPod(ctx, ci.Parcel{}, into); !errors.Is(err, context.Canceled) || methods != "" {
			t.Errorf("a cancelled turn makes the requests %q: %v", methods, err)
		}
		if _, err := cluster.runInPod(t.Context(), ci.Parcel{}, into); !errors.Is(err, fault.Unavailable) || methods != "POST DELETE " {
			t.Errorf("the last turn makes the requests %q: %v", methods, err)
		}
	})
}

// quotaCluster returns a Cluster that waits a minute, and whose quota on Jobs is full for so many requests.
func quotaCluster(quota, refusals int, onWait func(string)) *Cluster {
	const full = `{"message": "jobs.batch \"x\" is forbidden: exceeded quota: q, requested: count/jobs.batch=1, used: count/jobs.batch=%[1]d, limited: count/jobs.batch=%[1]d"}`
	client := roundTripperFunc(func(*http.Request) (*http.Response, error) {
		code, text := http.StatusCreated, `{"metadata": {"uid": "uid"}, "spec": {"template": {"spec": {"hostUsers": false}}}}`
		if refusals--; refusals >= 0 {
			code, text = http.StatusForbidden, fmt.Sprintf(full, quota)
		}
		return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(text))}, nil
	})
	return &Cluster{options: Options{Wait: time.Minute, OnWait: onWait}, server: &server{client: client, limiter: rate.NewLimiter(requestsPerSecond, 1)}}
}

func TestAJobWaitsForAQuotaOnJobs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		quota, refusals int
		want            string
	}{{20, 3, "uid<nil> after 15s, told 1"}, {20, 99, "after 1m0s, told 1"}, {0, 3, "after 0s, told 0"}} {
		synctest.Test(t, func(t *testing.T) {
			began, told := time.Now(), 0
			cluster := quotaCluster(c.quota, c.refusals, func(string) { told++ })
			uid, err := cluster.createWithinQuota(t.Context(), nil, began.Add(cluster.options.Wait))
			if got := fmt.Sprintf("%s%v after %v, told %d", uid, err, time.Since(began), told); !strings.HasSuffix(got, c.want) {
				t.Errorf("it gives %s, want %q", got, c.want)
			}
		})
	}
}

func TestAQuotaAndAStartShareOneWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		cluster := quotaCluster(20, 8, func(string) {})
		cluster.lookout.jobs = map[string]*followed{}
		_, err := cluster.runInPod(t.Context(), ci.Parcel{}, ci.Returns{Tell: func(text string) { t.Error(text) }})
		if took := time.Since(began).Round(time.Second); took != time.Minute || !strings.Contains(fmt.Sprint(err), "did not start within 1m0s") {
			t.Errorf("after %v it gives %v", took, err)
		}
	})
}

func TestOnlyARequestThatMayYetSucceedIsMadeAgain(t *testing.T) {
	for _, c := range []struct {
		code               int
		reason, retryAfter string
		again              bool
	}{
		{409, "Conflict", "", true}, {429, "", "", true}, {429, "", "7", true}, {503, "", "7", true},
		{409, "AlreadyExists", "", false}, {500, "", "", false}, {403, "Forbidden", "7", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, asked := time.Now(), 0
			s := &server{client: roundTripperFunc(func(*http.Request) (*http.Response, error) {
				reply := &http.Response{StatusCode: c.code, Header: http.Header{"Retry-After": {c.retryAfter}}, Body: io.NopCloser(strings.NewReader(`{"reason": "` + c.reason + `"}`))}
				if asked++; asked > 1 {
					reply.StatusCode = http.StatusCreated
				}
				return reply, nil
			})}
			err := s.call(t.Context(), http.MethodPost, "/jobs", nil, new(struct{}))
			if (err == nil) != c.again || c.again && c.retryAfter != "" && time.Since(began) < 7*time.Second {
				t.Errorf("%+v gave %v after %v", c, err, time.Since(began))
			}
		})
	}
}
