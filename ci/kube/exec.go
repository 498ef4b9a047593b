package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	gorilla "github.com/gorilla/websocket"
	"k8s.io/client-go/transport"

	"github.com/koloni-dev/koloni/orchestrator/output"
)

// Each message of Kubernetes's exec protocol starts with the number of its channel.
const (
	channelStdin byte = iota
	channelStdout
	channelStderr
	channelStatus
)

// An execStream is the standard input and output of a program in a pod. client-go's remotecommand
// would do this too, but it links all of the API's types, which slows every start of koloni.
type execStream struct {
	*gorilla.Conn
	unread []byte
	stderr *output.Buffer
}

func (s *server) exec(ctx context.Context, pod string, command ...string) (*execStream, error) {
	query := url.Values{"container": {"koloni"}, "command": command, "stdin": {"true"}, "stdout": {"true"}, "stderr": {"true"}}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url("api/v1", "pods/"+pod+"/exec", query), nil)
	config := *s.config // TLSConfigFor loads files into it
	secure, tlsErr := transport.TLSConfigFor(&config)
	upgrade := &upgrader{Dialer: gorilla.Dialer{Proxy: config.Proxy, TLSClientConfig: secure, Subprotocols: []string{"v5.channel.k8s.io"}, WriteBufferSize: 32 << 10}}
	signedIn, wrapErr := transport.HTTPWrappersForConfig(&config, upgrade)
	if err = cmp.Or(err, tlsErr, wrapErr); err != nil {
		return nil, err
	}
	reply, err := signedIn.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	conn := upgrade.conn
	if conn == nil {
		return nil, refusalIn(reply)
	}
	conn.SetReadLimit(1 << 20)
	return &execStream{Conn: conn, stderr: output.NewBuffer(1<<10, 0)}, nil
}

// An upgrader takes a request that has been given its credentials, and opens a WebSocket with it.
type upgrader struct {
	gorilla.Dialer
	conn *gorilla.Conn
}

func (u *upgrader) RoundTrip(request *http.Request) (reply *http.Response, err error) {
	u.conn, reply, err = u.DialContext(request.Context(), "wss"+strings.TrimPrefix(request.URL.String(), "https"), request.Header)
	if reply != nil {
		return reply, nil
	}
	return nil, err
}

// Write is for one goroutine at a time.
func (e *execStream) Write(p []byte) (int, error) {
	return len(p), e.WriteMessage(gorilla.BinaryMessage, append([]byte{channelStdin}, p...))
}

// Read gives an error, with the program's own words, when the program ends.
func (e *execStream) Read(p []byte) (int, error) {
	for len(e.unread) == 0 {
		_, message, err := e.ReadMessage()
		switch {
		case errors.Is(err, io.EOF):
			return 0, io.ErrUnexpectedEOF
		case err != nil:
			return 0, err
		case len(message) < 2:
		case message[0] == channelStdout:
			e.unread = message[1:]
		case message[0] == channelStderr:
			_, _ = e.stderr.Write(message[1:]) // a Buffer takes all
		case message[0] == channelStatus:
			var status remark
			_ = json.Unmarshal(message[1:], &status) // it has ended, whatever this says
			said, _, _ := e.stderr.Text()
			return 0, fmt.Errorf("its koloni ended: %s", strings.TrimSpace(status.Message+" "+said))
		}
	}
	n := copy(p, e.unread)
	e.unread = e.unread[n:]
	return n, nil
}
