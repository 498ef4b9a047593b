package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
)

// Limits on what crosses a link. A log past its limit is cut, and anything else fails the task.
const (
	maxBundleBytes     = 2 << 30
	maxLogBytes        = 1 << 30
	maxTranscriptBytes = 64 << 20
	maxJSONBytes       = 16 << 20
)

// talk gives a pod its work, and takes the results. An error with no class is that of a broken stream.
func (c *Cluster) talk(ctx context.Context, pod string, parcel ci.Parcel, into ci.Returns) (wire.TaskReport, error) {
	stream, err := c.server.exec(ctx, pod, "koloni", PodCommand, "turn")
	if refusedWith(err, http.StatusForbidden) {
		return wire.TaskReport{}, c.server.failure("exec in a pod", err)
	} else if err != nil {
		return wire.TaskReport{}, err
	}
	defer stream.Close()
	hangUp := func() { stream.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	l := newLink(stream, stream, hangUp)
	defer l.close()
	return exchange(l, c.options.Version, parcel, into)
}

// exchange is the caller's side of a link.
func exchange(l *link, version string, parcel ci.Parcel, into ci.Returns) (wire.TaskReport, error) {
	var text bytes.Buffer
	var theirs greeting
	if err := l.receive(map[part]io.Writer{partGreeting: atMost(1<<20, "the pod's greeting", &text)}); err != nil {
		return wire.TaskReport{}, err
	}
	if json.Unmarshal(text.Bytes(), &theirs) != nil || theirs != (greeting{protocol, version}) {
		return wire.TaskReport{}, fault.Conflict.Errorf("the pod has koloni %.50q (protocol %.10q), and this is %q (protocol %q); give --pod-image an image with this version",
			theirs.Version, theirs.Protocol, version, protocol)
	}
	logRoom := maxLogBytes
	writers := map[part]io.Writer{
		partTranscript: atMost(maxTranscriptBytes, "the transcript", into.Transcript),
		partBundle:     atMost(maxBundleBytes, "the branch's bundle", into.Bundle),
		partReport:     atMost(maxJSONBytes, "the report", &text),
		partLog: writerFunc(func(p []byte) (int, error) {
			if logRoom -= len(p); logRoom >= 0 {
				_, _ = into.Log.Write(p) // the turn does not depend on its log
			}
			return len(p), nil
		}),
	}
	// Nothing is read meanwhile, so here a pod is silent if it takes no more.
	sending := writerFunc(func(p []byte) (int, error) {
		l.silence.Reset(silenceTime)
		return l.writer(partRepository).Write(p)
	})
	_, err := io.Copy(sending, io.NewSectionReader(parcel.Repository, 0, parcel.Repository.Size()))
	if err == nil {
		err = l.finish(partParcel, parcel)
	}
	if text.Reset(); err == nil {
		err = l.receive(writers)
	}
	var end ending
	switch {
	case err != nil:
		return wire.TaskReport{}, err
	case ci.DecodeHeard(text.Bytes(), &end) != nil:
		return wire.TaskReport{}, errGarbled
	case end.Error != "":
		return end.Report, cmp.Or(end.Class, fault.Unavailable).Errorf("in the pod: %.4000s", end.Error)
	}
	return end.Report, nil
}
