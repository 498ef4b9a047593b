// Package kube runs each turn in a pod of its own, as a Kubernetes Job. No object of the
// cluster's says what the turn is: all goes in and comes out over one exec stream.
package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

const (
	// mostPods is how many a task may use up.
	mostPods = 4
	// overheadTime is what a pod gets beside its turn's deadline: for the repository, the setup, the gate and the checks.
	overheadTime = time.Hour
	// verdictTime is how long the cluster gets to say why a stream has broken.
	verdictTime = 10 * time.Second
	// quotaPause is the time between tries to create a Job.
	quotaPause = 5 * time.Second

	jobPrefix     = "koloni-"
	jobNameLength = len(jobPrefix) + 16
)

// Options say where pods run, and what they get.
type Options struct {
	// Context and Namespace replace the kubeconfig's own, unless they are empty.
	Context, Namespace string
	Image              string
	// CPU, Memory and Disk are Kubernetes's quantities. All are requested, and the last two are limits too.
	CPU, Memory, Disk string
	// Wait is the longest that a pod may take to start.
	Wait time.Duration
	// Version is koloni's. The pod's must be the same.
	Version string
	// OnWait hears why a pod has not started, once for each kind of cause.
	OnWait func(string)
}

// Check returns what is wrong with them, by the names of their flags.
func (o Options) Check() error {
	for _, given := range [][2]string{{"cpu", o.CPU}, {"memory", o.Memory}, {"disk", o.Disk}} {
		if !isQuantity(given[1], given[0] == "cpu") {
			return fault.Invalid.Errorf("--pod-%s %q is no quantity that a pod could run with. Write it like 500m for a processor, and like 512Mi or 2Gi for a size", given[0], given[1])
		}
	}
	switch {
	case o.Image == "":
		return fault.Invalid.Errorf("--on kubernetes needs --pod-image, an image with this version of koloni; docs/clusters.md says how to make one")
	case o.Wait <= 0 || o.Wait > wire.LongestTime:
		return fault.Invalid.Errorf("--pod-wait must be above zero and within a year")
	}
	return nil
}

// isQuantity takes Kubernetes's grammar, for amounts above zero. Only what is divisible has units below one: 512m of memory is half a byte.
func isQuantity(text string, divisible bool) bool {
	parts := regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)(?:([num])|[kMGTPE]|[KMGTPE]i|[eE][+-]?\d{1,2})?$`).FindStringSubmatch(text)
	return parts != nil && strings.Trim(parts[1], "0.") != "" && (divisible || parts[2] == "")
}

// A Cluster is a ci.Remote.
type Cluster struct {
	options Options
	server  *server
	caller  string
	lookout lookout
	told    sync.Map
}

// Connect returns a Cluster that can be used until ctx ends. host knows where agents can write.
func Connect(ctx context.Context, options Options, host hooks.Runner) (*Cluster, error) {
	s, err := connect(options, host)
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, server: s, caller: randomName()}
	return c, c.lookout.start(ctx, s, c.caller)
}

func randomName() string { return strings.ToLower(rand.Text()[:jobNameLength-len(jobPrefix)]) }

// A lostError is for a pod that went away, where another may well do.
type lostError struct{ how string }

func (e *lostError) Error() string { return e.how }

// Run implements ci.Remote.
func (c *Cluster) Run(ctx context.Context, parcel ci.Parcel, into ci.Returns) (wire.TaskReport, error) {
	if parcel.Repository.Size() > maxBundleBytes {
		return wire.TaskReport{}, fault.TooLarge.Errorf("the repository's history is over 2 GiB, which is the limit for a cluster; start from a shallow clone")
	}
	for pods := 1; ; pods++ {
		report, err := c.runInPod(ctx, parcel, into)
		lost, is := errors.AsType[*lostError](err)
		switch {
		case ctx.Err() != nil:
			return report, context.Cause(ctx)
		case !is:
			return report, err
		case pods == mostPods:
			return report, fault.Unavailable.Errorf("%d pods were lost, one after another (the last: %w); look at the cluster's nodes, and at --pod-disk", pods, lost)
		}
		into.Tell(fmt.Sprintf("the pod was lost (%v), so the turn starts again in another", lost))
		if err := into.Reset(); err != nil {
			return report, err
		}
	}
}

func (c *Cluster) runInPod(ctx context.Context, parcel ci.Parcel, into ci.Returns) (wire.TaskReport, error) {
	if err := c.server.limiter.Wait(ctx); err != nil {
		return wire.TaskReport{}, err
	}
	job := jobPrefix + randomName()
	changed := c.lookout.follow(job)
	defer c.lookout.forget(job)
	defer func() {
		if err := c.server.deleteJob(ctx, job); err != nil {
			into.Tell(err.Error())
		}
	}()
	runTime := time.Duration(parcel.DeadlineS*float64(time.Second)) + overheadTime
	startBy := time.Now().Add(c.options.Wait)
	uid, err := c.createWithinQuota(ctx, c.options.manifest(job, c.caller, c.options.Wait+runTime), startBy)
	if err != nil {
		return wire.TaskReport{}, err
	}
	pod, err := c.awaitStart(ctx, job, uid, changed, startBy)
	if err != nil {
		return wire.TaskReport{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, runTime, fault.Unavailable.Errorf("the pod was not done within %v; make the setup and the checks shorter", runTime))
	defer cancel()
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	go func() { lose(c.awaitEnd(ctx, job, changed)) }()
	report, err := c.talk(ctx, pod, parcel, into)
	if err == nil || fault.ClassOf(err) != "" {
		return report, err
	}
	select {
	case <-ctx.Done():
	case <-time.After(verdictTime):
	}
	if errors.Is(context.Cause(ctx), errExited) || ctx.Err() == nil {
		return report, &lostError{err.Error()}
	}
	return report, context.Cause(ctx)
}

// createWithinQuota waits while others use up a quota on the number of Jobs.
func (c *Cluster) createWithinQuota(ctx context.Context, manifest object, startBy time.Time) (uid string, _ error) {
	for {
		uid, err := c.server.createJob(ctx, manifest)
		refused, is := errors.AsType[*refusal](err)
		if !is || !othersUseQuota(refused.Message) || time.Until(startBy) <= 0 {
			return uid, err
		}
		c.tellOnce(hindrance{cause: refused.Message, next: room})
		select {
		case <-time.After(quotaPause):
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
		if err := c.server.limiter.Wait(ctx); err != nil {
			return "", err
		}
	}
}

func (c *Cluster) tellOnce(h hindrance) {
	if _, told := c.told.LoadOrStore(h.next, true); !told {
		c.options.OnWait("a pod waits: " + h.cause)
	}
}

// awaitStart returns the name of the Job's pod, once that runs.
func (c *Cluster) awaitStart(ctx context.Context, job, uid string, changed <-chan struct{}, startBy time.Time) (pod string, _ error) {
	var last hindrance
	var since time.Time
	for {
		seen := c.lookout.last(job)
		if how := seen.loss(); how != "" {
			return "", &lostError{how}
		} else if seen.running() && seen.pod.owner().UID != uid {
			return "", fault.Refused.Errorf("somebody replaced the Job %s, so its pod got nothing; use a namespace that only your team has", job)
		} else if seen.running() {
			return seen.pod.Metadata.Name, nil
		}
		now := seen.hindrance()
		if now.next != last.next {
			if since = time.Now(); now.cause != "" && now.patience > 0 {
				c.tellOnce(now)
			}
		}
		last = now
		left := min(time.Until(startBy), now.patience-time.Since(since))
		switch {
		case left <= 0 && now.cause == "":
			return "", fault.Unavailable.Errorf("the pod did not start within %v (%s); look at kubectl get events, or wait longer with --pod-wait", c.options.Wait, now.next)
		case left <= 0:
			return "", fault.Unavailable.Errorf("the pod cannot start (%s); %s", now.cause, now.next)
		}
		select {
		case <-changed:
		case <-time.After(left):
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

var errExited = errors.New("the pod has ended")

// awaitEnd says how a pod that ran came to its end.
func (c *Cluster) awaitEnd(ctx context.Context, job string, changed <-chan struct{}) error {
	for {
		seen := c.lookout.last(job)
		switch exit, how := seen.exit(), seen.loss(); {
		case exit != nil && exit.Reason == "OOMKilled":
			return fault.Unavailable.Errorf("the pod ran out of its %s of memory; give it more with --pod-memory", c.options.Memory)
		case exit != nil && exit.ExitCode == wire.ExitFailed:
			return fault.Unavailable.Errorf("the pod's koloni ended with the status %d; give --pod-image an image with this version of koloni", exit.ExitCode)
		case how != "":
			return &lostError{how}
		case exit != nil:
			return errExited
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}
