package stdio

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/koloni-dev/koloni/internal/frame"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSplicedAndWrittenOutputStayInOrder(t *testing.T) {
	text := make([]byte, 8<<20)
	_, _ = rand.Read(text) // never fails
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	socket := must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))
	defer socket.Close()
	controller := must(listener.Accept())
	go func() {
		defer controller.Close()
		for piece := range slices.Chunk(text, 300_001) {
			_ = frame.NewConn(nil, controller).Send(frame.Stdout, piece) // the output would be short
		}
	}()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	shown := make(chan []byte)
	go func() { shown <- must(io.ReadAll(r)) }()

	out, frames, spliced := &output{file: w, beforeWrite: func() {}}, frame.NewConn(bufio.NewReader(socket), nil), 0
	out.flooded.Store(true)
	for f, err := frames.Receive(); err == nil; f, err = frames.Receive() {
		must(out.Write(f.Payload))
		frames.Divert(func(size int) int {
			n := out.Splice(socket, size)
			spliced += n
			return n
		})
	}
	w.Close()
	if got := <-shown; !bytes.Equal(got, text) || spliced == 0 {
		t.Errorf("%d of %d bytes came, %d of them spliced; equal: %v", len(got), len(text), spliced, bytes.Equal(got, text))
	}
}
