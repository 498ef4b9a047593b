package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
)

// PodCommand is koloni's subcommand that calls Wait, or with an argument Serve.
const PodCommand = "ci-pod"

const (
	// arrivalTime is how long a pod that has started waits for its caller.
	arrivalTime = time.Minute
	// waitingSocket is in the pod's own network namespace, which no command shares.
	waitingSocket = "@koloni-pod"
)

type greeting struct{ Protocol, Version string }

// An ending is what a Runner's Run returned.
type ending struct {
	Report wire.TaskReport
	Error  string
	Class  fault.Class
}

// Wait is a pod's process 1. It returns, and so ends the pod, when its one turn has ended or if none comes.
func Wait() error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: waitingSocket})
	if err != nil {
		return err
	}
	_ = listener.SetDeadline(time.Now().Add(arrivalTime)) // it is open
	turn, err := listener.Accept()
	if listener.Close(); errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	} else if err != nil {
		return err
	}
	defer turn.Close()
	_, err = io.Copy(io.Discard, turn)
	return err
}

// Work runs a parcel in a pod, and writes what came of it.
type Work func(ctx context.Context, parcel ci.Parcel, into ci.Returns) (wire.TaskReport, error)

// Serve is the pod's side of the exec stream. It returns when the caller has
// gone, even if work is still going on: the pod then ends, and with it all that there is to clear away.
func Serve(in io.Reader, out io.Writer, version string, work Work) error {
	var waiting net.Conn
	var err error
	// A pod counts as running before its process 1 listens.
	for deadline := time.Now().Add(arrivalTime); ; time.Sleep(10 * time.Millisecond) {
		if waiting, err = net.Dial("unix", waitingSocket); err == nil {
			break
		} else if time.Now().After(deadline) {
			return fault.Conflict.Errorf("no pod waits for a turn here; use koloni ci --on kubernetes")
		}
	}
	defer waiting.Close()
	l := newLink(in, out, func() { waiting.Close() })
	defer l.close()
	return answer(l, version, work)
}

func answer(l *link, version string, work Work) error {
	repository, err := ci.ScratchFile()
	into, intoErr := ci.NewReturns(l.writer(partLog))
	if err = cmp.Or(err, intoErr, l.finish(partGreeting, greeting{protocol, version})); err != nil {
		return err
	}
	var text bytes.Buffer
	var parcel ci.Parcel
	err = l.receive(map[part]io.Writer{partRepository: repository, partParcel: atMost(maxJSONBytes, "the task", &text)})
	if err = cmp.Or(err, json.Unmarshal(text.Bytes(), &parcel)); err != nil {
		return err
	}
	parcel.Repository = ci.Written(repository)
	go func() {
		var end ending
		var err error
		if end.Report, err = work(context.Background(), parcel, into); err != nil {
			end.Error, end.Class = err.Error(), fault.ClassOf(err)
		}
		// Only a broken stream fails these, and that ends the reading below.
		_, _ = io.Copy(l.writer(partTranscript), ci.Written(into.Transcript))
		_, _ = io.Copy(l.writer(partBundle), ci.Written(into.Bundle))
		_ = l.finish(partReport, end)
	}()
	// Only pulses come, and then the stream's end. Were the pod to end first, its last words could be lost on the way.
	_ = l.receive(nil)
	return nil
}
