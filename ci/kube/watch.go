package kube

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// A pod has the fields of one that koloni reads.
type pod struct {
	Metadata struct{ Name, DeletionTimestamp string }
	Status   struct {
		Phase string
		remark
		Conditions        []condition
		ContainerStatuses []struct {
			State struct {
				Waiting    remark
				Running    *struct{}
				Terminated *termination
			}
		}
	}
}

// A remark is what Kubernetes says of an object: one word, and a sentence.
type remark struct{ Reason, Message string }

func (r remark) String() string { return strings.TrimSuffix(r.Reason+": "+r.Message, ": ") }

type condition struct {
	Type, Status string
	remark
}

type termination struct {
	ExitCode int
	remark
}

// An event is a warning about a Job or a pod.
type event struct {
	InvolvedObject struct{ Name string }
	remark
}

// A sighting is the last that was heard of one Job.
type sighting struct {
	// pod has no name until there is one.
	pod     pod
	deleted bool
	warning remark
}

// A lookout follows all of a Runner's Jobs with two watches, however many they are.
type lookout struct {
	mu   sync.Mutex
	jobs map[string]*followed
}

type followed struct {
	sighting
	changed chan struct{}
}

func (l *lookout) start(ctx context.Context, s *server, caller string) error {
	l.jobs = map[string]*followed{}
	err := watch(ctx, s, "pods", "labelSelector", callerLabel+"="+caller, func(p pod, deleted bool) {
		l.update(p.Metadata.Name, func(seen *sighting) { seen.pod, seen.deleted = p, deleted })
	})
	if err != nil {
		return err
	}
	return watch(ctx, s, "events", "fieldSelector", "type=Warning", func(e event, _ bool) {
		switch e.Reason {
		case "Failed", "FailedCreate", "FailedCreatePodSandBox", "BackoffLimitExceeded":
			l.update(e.InvolvedObject.Name, func(seen *sighting) { seen.warning = e.remark })
		}
	})
}

// update takes the name of a Job or of its pod, which starts with that.
func (l *lookout) update(name string, change func(*sighting)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.jobs[name[:min(len(name), jobNameLength)]]; f != nil {
		change(&f.sighting)
		select {
		case f.changed <- struct{}{}:
		default:
		}
	}
}

// follow must come before the Job is made, and forget after.
func (l *lookout) follow(job string) (changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.jobs[job] = &followed{changed: make(chan struct{}, 1)}
	return l.jobs[job].changed
}

func (l *lookout) forget(job string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.jobs, job)
}

func (l *lookout) last(job string) sighting {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.jobs[job].sighting
}

// watch tells of each object that a selector fits, and of each change, until ctx ends. Only its first request can fail it.
func watch[T any](ctx context.Context, s *server, resource, selectorKind, selector string, tell func(object T, deleted bool)) error {
	list := func() (version string, _ error) {
		var all struct {
			versioned
			Items []T
		}
		err := s.call(ctx, http.MethodGet, s.url("api/v1", resource, url.Values{selectorKind: {selector}}), nil, &all)
		for _, object := range all.Items {
			tell(object, false)
		}
		return all.Metadata.ResourceVersion, err
	}
	version, err := list()
	if err != nil {
		return s.failure("list "+resource, err)
	}
	go func() {
		for ctx.Err() == nil {
			query := url.Values{selectorKind: {selector}, "watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {version}}
			stream, err := s.open(ctx, http.MethodGet, s.url("api/v1", resource, query), nil)
			if err == nil {
				version = readChanges(stream, version, tell)
			}
			if time.Sleep(time.Second); err != nil || version == "" {
				version, _ = list() // the next round tries again
			}
		}
	}()
	return nil
}

type versioned struct {
	Metadata struct{ ResourceVersion string }
}

// readChanges returns the version to go on from, or "" if the server cannot.
func readChanges[T any](stream io.ReadCloser, version string, tell func(T, bool)) string {
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var change struct {
			Type   string
			Object json.RawMessage
		}
		var at versioned
		var object T
		if decoder.Decode(&change) != nil {
			return version
		}
		if change.Type == "ERROR" || json.Unmarshal(change.Object, &at) != nil {
			return ""
		}
		if version = at.Metadata.ResourceVersion; change.Type != "BOOKMARK" && json.Unmarshal(change.Object, &object) == nil {
			tell(object, change.Type == "DELETED")
		}
	}
}
