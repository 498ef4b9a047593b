package containerd

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const maxErrorBytes = 4 << 10

// pipes are the named pipes through which a shim carries a container's streams. Nothing is logged.
type pipes struct {
	in, out, errs *os.File

	said      string // the start of standard error, once collected is closed
	collected chan struct{}
}

// make opens our ends. Until the shim has opened its own, reading finds the end of file.
func (p *pipes) make(id string) error {
	dir := containerDir(id)
	err := os.MkdirAll(dir, 0o700)
	open := func(name string, mode int) (file *os.File) {
		path := filepath.Join(dir, name)
		if err == nil {
			err = unix.Mkfifo(path, 0o600)
		}
		if err == nil {
			file, err = os.OpenFile(path, mode|unix.O_NONBLOCK, 0)
		}
		return file
	}
	// With no reader yet, a pipe cannot be opened only for writing.
	p.in, p.out, p.errs = open("in", os.O_RDWR), open("out", os.O_RDONLY), open("errs", os.O_RDONLY)
	return err
}

func (p *pipes) collectErrors() {
	p.collected = make(chan struct{})
	go func() {
		said, _ := io.ReadAll(io.LimitReader(p.errs, maxErrorBytes)) // Close ends it
		p.said = strings.TrimSpace(string(said))
		close(p.collected)
		_, _ = io.Copy(io.Discard, p.errs)
	}()
}

// lastWords returns standard error, if that ends soon.
func (p *pipes) lastWords() string {
	select {
	case <-p.collected:
		return p.said
	case <-time.After(time.Second):
		return ""
	}
}

func (p *pipes) close() {
	p.in.Close()
	p.out.Close()
	p.errs.Close()
}

// drain discards a container's output until stop is called. A shim keeps a reading
// end open itself, and does not delete a task while it has output to deliver.
func drain(id string) (stop func()) {
	out, err := os.OpenFile(filepath.Join(containerDir(id), "out"), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return func() {}
	}
	go io.Copy(io.Discard, out) //nolint:errcheck // stop ends it
	return func() { out.Close() }
}
