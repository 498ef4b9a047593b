package ci

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator"
)

// A Parcel is a job for another machine. It holds secrets.
type Parcel struct {
	orchestrator.Dispatch
	Outside         *Outside
	WantsTranscript bool
	// Repository is the bundle of its Snapshot.
	Repository *io.SectionReader `json:"-"`
}

// Returns take what comes of a Parcel, beside its report. The Bundle stays empty for work that may hold a secret.
type Returns struct {
	Log                io.Writer
	Transcript, Bundle *os.File
	// Tell takes what a Remote has to say itself.
	Tell func(string)
}

// NewReturns makes the files. Close it after use.
func NewReturns(log io.Writer) (Returns, error) {
	transcript, err := ScratchFile()
	bundle, bundleErr := ScratchFile()
	r := Returns{Log: log, Transcript: transcript, Bundle: bundle}
	if err = cmp.Or(err, bundleErr); err != nil {
		r.Close()
	}
	return r, err
}

// Reset empties the files, for another try.
func (r Returns) Reset() (err error) {
	for _, file := range []*os.File{r.Transcript, r.Bundle} {
		_, seekErr := file.Seek(0, io.SeekStart)
		err = cmp.Or(err, seekErr, file.Truncate(0))
	}
	return err
}

// Close frees the files.
func (r Returns) Close() {
	r.Transcript.Close()
	r.Bundle.Close()
}

// ScratchFile returns a file with no name, which not even a crash leaves behind.
func ScratchFile() (*os.File, error) {
	file, err := os.CreateTemp("", "koloni-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// Written reads what has been written to a scratch file.
func Written(file *os.File) *io.SectionReader {
	size, _ := file.Seek(0, io.SeekCurrent) // it is open
	return io.NewSectionReader(file, 0, size)
}

// RunParcel is the other machine's side of a Remote. It makes the repository in dir, and deletes nothing.
func RunParcel(ctx context.Context, o *orchestrator.Orchestrator, dir string, parcel Parcel, into Returns) (wire.TaskReport, error) {
	top := filepath.Join(dir, "project")
	if err := o.Unpack(ctx, parcel.Dispatch, top, parcel.Repository); err != nil {
		return Unfinished(parcel.Name, err), err
	}
	there := parcel.Request(top)
	job := Job{Task: there.Task, Project: top, Outside: parcel.Outside, Log: into.Log}
	var ended *turn
	report, err := Local(o).follow(ctx, validateWork(job.Task), job, func(t *turn, request orchestrator.NewErrand, r *wire.TaskReport) error {
		if ended, request.Adjust = t, there.Adjust; parcel.WantsTranscript {
			t.transcript = new(transcript)
		}
		if err := t.conduct(ctx, request, workOf(job), r); err != nil {
			return err
		}
		if err := t.errand.WriteWork(ctx, into.Bundle); !errors.Is(err, orchestrator.ErrMayHoldSecret) {
			return err
		}
		return nil
	})
	// The caller would refuse the whole report of a large change, and makes its own list of the files.
	report = shortened(report, func(text string) string { return text })
	if ended != nil && ended.transcript != nil {
		err = cmp.Or(err, ended.transcript.end(into.Transcript, report))
	}
	return report, err
}
