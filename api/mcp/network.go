package mcp

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/framing"
)

type fetchArguments struct {
	URL      string   `json:"url" jsonschema:"An http or https address."`
	Method   string   `json:"method,omitempty" jsonschema:"GET, HEAD, POST, PUT, PATCH, DELETE or OPTIONS."`
	Headers  []string `json:"headers,omitempty" jsonschema:"Each as Name: value."`
	Body     string   `json:"body,omitempty" jsonschema:"What to send."`
	MaxBytes int64    `json:"max_bytes,omitempty" jsonschema:"The most of the reply to download, if the usual amount was not enough."`
	TimeoutS float64  `json:"timeout_s,omitempty" jsonschema:"By default 30 seconds."`
}

// fetch gives nothing that the server chose outside a frame, but for its status number.
func (s *server) fetch(ctx context.Context, a fetchArguments) (reply, error) {
	request := wire.NewFetch{URL: a.URL, Method: strings.ToUpper(a.Method), Headers: map[string]string{}, Body: a.Body, MaxBytes: a.MaxBytes, TimeoutS: a.TimeoutS}
	for i, header := range a.Headers {
		name, value, found := strings.Cut(header, ":")
		if _, repeated := request.Headers[name]; !found || repeated {
			return reply{}, fault.Invalid.Errorf("header %d has no colon, or repeats a name. Write each once, as Name: value", i+1)
		}
		request.Headers[name] = strings.TrimSpace(value)
	}
	fetched, err := s.agent.Fetch(ctx, request)
	if err != nil {
		return reply{}, err
	}
	web, reason := fetched.Result, fetched.Reason
	if web == nil && fetched.Status == wire.StatusDone { // The error may quote the server.
		return reply{text: framing.Frame("the error of this request", note(reason)), failed: true}, nil
	} else if web == nil {
		return failure(reason), nil
	}
	var body, cut string
	switch {
	case web.Framed != "":
		body = s.shelf.begin(fetched.ID, framing.Split(web.Framed, pageBytes))
	case web.Body == "":
		body = aside("no body")
	default:
		content := []byte(web.Body)
		if web.Encoding != "" {
			content, _ = base64.StdEncoding.DecodeString(web.Body) // The controller encoded it.
		}
		body = lines(describeBinary(content, int64(len(content))), aside("to save it, run curl -o"))
	}
	if web.Truncated {
		cut = aside("only the start was downloaded; for more, raise max_bytes")
	}
	return reply{text: lines(aside("HTTP %d", web.Status), body, cut, noted(reason)), failed: web.Status >= 400}, nil
}

type secretArguments struct {
	Name   string `json:"name" jsonschema:"The variable, such as GITHUB_TOKEN."`
	Reason string `json:"reason" jsonschema:"Why you need it, for the person to read."`
	Host   string `json:"host,omitempty" jsonschema:"The HOST[:PORT] that it is for, which is safer. The variable then holds a placeholder that works in HTTPS requests to that host alone."`
}

func (s *server) requestSecret(ctx context.Context, a secretArguments) (reply, error) {
	return answer(s.agent.RequestSecret(ctx, wire.SecretRequest(a)))
}

type networkArguments struct {
	Host   string `json:"host" jsonschema:"A name, *.domain, a preset (@go, @npm, @pip, @cargo), or localhost for a service on the person's machine."`
	Port   int    `json:"port,omitempty" jsonschema:"By default, 80 and 443."`
	Send   bool   `json:"send,omitempty" jsonschema:"Also send to it, and not only fetch."`
	Tunnel bool   `json:"tunnel,omitempty" jsonschema:"Pass TLS through unopened, for a program that pins certificates or has one of its own."`
	Reason string `json:"reason,omitempty" jsonschema:"Why you need it, for the person to read."`
}

func (s *server) requestNetwork(ctx context.Context, a networkArguments) (reply, error) {
	return answer(s.agent.RequestNetwork(ctx, wire.NetworkRequest(a)))
}

func answer(g wire.Granted, err error) (reply, error) {
	if !g.Granted {
		return failure(g.Reason), err
	}
	return reply{text: lines("Granted.", note(g.Reason))}, err
}
