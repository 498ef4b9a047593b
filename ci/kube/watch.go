package kube

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// A pod has the fields of one that koloni reads.
type pod struct {
	Metadata struct {
		Name, DeletionTimestamp string
		OwnerReferences         []owner
	}
	Status struct {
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

type owner struct {
	Name, UID  string
	Controller bool
}

// owner is the pod's Job. Its name and its labels prove nothing, since any Job can give a pod those.
func (p pod) owner() owner {
	for _, o := range p.Metadata.OwnerReferences {
		if o.Controller {
			return o
		}
	}
	return owner{}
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

// An event is about a Job or a pod.
type event struct {
	InvolvedObject struct{ Name string }
	remark
}

// A sighting is the last that was heard of one Job.
type sighting struct {
	// pod has no name until there is one.
	pod     pod
	deleted bool
	// lastEvent is the latest of those that bear on its start or its loss.
	lastEvent remark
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
		l.update(p.owner().Name, func(seen *sighting) { seen.pod, seen.deleted = p, deleted })
	})
	if err != nil {
		return err
	}
	return watch(ctx, s, "events", "fieldSelector", "", func(e event, expired bool) {
		if !expired && slices.Contains([]string{"Pulling", "Failed", "FailedCreate", "FailedCreatePodSandBox", "BackoffLimitExceeded"}, e.Reason) {
			name := e.InvolvedObject.Name // that of a Job, or of its pod, which starts with that
			l.update(name[:min(len(name), jobNameLength)], func(seen *sighting) { seen.lastEvent = e.remark })
		}
	})
}

func (l *lookout) update(job string, change func(*sighting)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.jobs[job]; f != nil {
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

// watchTime is when a watch is opened anew, since a proxy may keep a dead one open.
const watchTime = 5 * time.Minute

// watch tells of each object that a selector fits, and of each change, until ctx ends. Only its first request can fail it.
func watch[T any](ctx context.Context, s *server, resource, selectorKind, selector string, tell func(object T, deleted bool)) error {
	known := map[string]T{}
	hear := func(text json.RawMessage, deleted bool) {
		var at versioned
		var object T
		if json.Unmarshal(text, &at) != nil || json.Unmarshal(text, &object) != nil {
			return
		}
		if known[at.Metadata.Name] = object; deleted {
			delete(known, at.Metadata.Name)
		}
		tell(object, deleted)
	}
	list := func() (version string, _ error) {
		var all struct {
			versioned
			Items []json.RawMessage
		}
		if err := s.call(ctx, http.MethodGet, s.url("api/v1", resource, url.Values{selectorKind: {selector}}), nil, &all); err != nil {
			return "", err
		}
		before := known
		known = map[string]T{}
		for _, text := range all.Items {
			hear(text, false)
		}
		for name, object := range before {
			if _, stays := known[name]; !stays {
				tell(object, true)
			}
		}
		return all.Metadata.ResourceVersion, nil
	}
	follow := func(version string) string {
		ctx, cancel := context.WithTimeout(ctx, watchTime)
		defer cancel()
		query := url.Values{selectorKind: {selector}, "watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {version}}
		stream, err := s.open(ctx, http.MethodGet, s.url("api/v1", resource, query), nil)
		if err != nil {
			return ""
		}
		return readChanges(stream, version, hear)
	}
	version, err := list()
	if err != nil {
		return s.failure("list "+resource, err)
	}
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			if version == "" {
				version, _ = list() // the next round tries again
			}
			if version != "" {
				version = follow(version)
			}
		}
	}()
	return nil
}

type versioned struct {
	Metadata struct{ Name, ResourceVersion string }
}

// readChanges returns the version to go on from, or "" if the server cannot.
func readChanges(stream io.ReadCloser, version string, hear func(object json.RawMessage, deleted bool)) string {
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var change struct {
			Type   string
			Object json.RawMessage
		}
		var at versioned
		if decoder.Decode(&change) != nil {
			return version
		}
		if change.Type == "ERROR" || json.Unmarshal(change.Object, &at) != nil {
			return ""
		}
		if version = at.Metadata.ResourceVersion; change.Type != "BOOKMARK" {
			hear(change.Object, change.Type == "DELETED")
		}
	}
}
