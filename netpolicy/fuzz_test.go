package netpolicy

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/koloni-dev/koloni/netpolicy/hosts"
)

// What Go's server takes for a request never passes as another protocol, wherever its first packet ends.
func FuzzSniff(f *testing.F) {
	for _, starts := range firstBytes {
		for _, start := range starts {
			f.Add(start[:min(len(start), 50)], " HTTP/1.1\r\n\r\n")
		}
	}
	f.Fuzz(func(t *testing.T, start, rest string) {
		stream := start + rest
		passes := sniff([]byte(start)) == otherProtocol
		if _, err := http.ReadRequest(bufio.NewReader(strings.NewReader(stream))); err != nil || len(stream) > maxSniff {
			return
		}
		if kind := sniff([]byte(stream)); passes || !kind.isWeb() {
			t.Errorf("%q is %d, and given up on after %d bytes: %t", stream, kind, len(start), passes)
		}
	})
}

const fuzzedValue = "made-up/Value+0123456789"

func fuzzedUnswapper(t *testing.T) sieve {
	host, err := hosts.ParsePattern("a.test")
	if err != nil {
		t.Fatal(err)
	}
	return &unswapper{unswap: newRules(&Policy{Swaps: []Swap{{Host: host, Placeholder: "PLACEHOLDER", Value: fuzzedValue}}}).unswapFor("a.test")}
}

// A host's secret never comes back, however its reply is cut, and the rest comes as it was sent.
func FuzzUnswap(f *testing.F) {
	for _, around := range []string{"", "made-up/", "%", `\u00`, "\r\n", "bWFkZS11cC9W"} {
		f.Add(around, around, uint8(3))
	}
	f.Fuzz(func(t *testing.T, before, after string, size uint8) {
		var pieces []io.Reader
		for piece := range slices.Chunk([]byte(before+fuzzedValue+after), 1+int(size)) {
			pieces = append(pieces, bytes.NewReader(piece))
		}
		s := fuzzedUnswapper(t)
		got, err := io.ReadAll(sift(io.MultiReader(pieces...), s))
		if want := s.(*unswapper).unswap.in([]byte(before + fuzzedValue + after)); bytes.Contains(got, []byte(fuzzedValue)) || err == nil && !bytes.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// No run of frames brings a host's secret back in a message.
func FuzzWebSocketFrames(f *testing.F) {
	value := []byte(fuzzedValue)
	f.Add(encodeFrame(1, true, true, value))
	f.Add(slices.Concat(encodeFrame(1, false, false, value[:9]), encodeFrame(9, true, false, value), encodeFrame(0, true, false, value[9:])))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var out bytes.Buffer
		_ = siftFrames(bufio.NewReader(iotest.HalfReader(bytes.NewReader(stream))), func() sieve { return fuzzedUnswapper(t) })(&out)
		var message []byte
		for r := bufio.NewReader(&out); out.Len()+r.Buffered() > 0; {
			head, err := readFrameHead(r)
			payload := make([]byte, head.length)
			if _, cut := io.ReadFull(r, payload); err != nil || cut != nil {
				t.Fatalf("a frame is malformed: %v, %v", err, cut)
			}
			if applyMask(payload, head.key); head.opcode&frameControl == 0 {
				payload = append(message, payload...)
				if message = payload; head.final {
					message = nil
				}
			}
			if bytes.Contains(payload, value) {
				t.Fatalf("%q comes back", payload)
			}
		}
	})
}

// A body that counts as fetching has no room for a piece of a file.
func FuzzWhatOnlyFetches(f *testing.F) {
	f.Add("0012command=fetch\n00010009done\n0000", "")
	f.Add(`{"operation":"download","ref":{"name":"`, `"}}`)
	f.Add(`{"a":["`, `"]}`)
	f.Add(`{"dependencies":{"a":{"requires":{"b":"`, `"}}}}`)
	f.Add(`{"operation":"download","objects":[{"size":1`, `}]}`)
	f.Add(`{"a":[0.`, `]}`) // a number has no more room than a word
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, data := range []string{strings.Repeat("x", 2000), strings.Repeat("7", 300), "\x01"} {
			body := []byte(before + data + after)
			if data[0] != '7' && isUploadPack(body) || jsonOf(lfsDownload)(body) || jsonOf(npmBulkAudit)(body) || jsonOf(npmAudit)(body) {
				t.Errorf("%q counts as fetching", body)
			}
		}
	})
}
