package approvers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

const maxReplyBytes = 256 << 10

// client follows no redirect, which could take a card or a key elsewhere.
var client = sync.OnceValue(func() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// Without pings, a connection that died while a laptop slept is used again and again.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: time.Minute}
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
})

// A service is a JSON API that the person named. Its errors hold neither the
// key, nor the address's path, nor a reply's body, which may quote both.
type service struct {
	base string
	// keyEnv names the variable that holds the bearer key, if there is one.
	keyEnv string
}

// A rejection is a failure that trying again will not mend.
type rejection struct{ error }

func isRejection(err error) bool { return errors.As(err, &rejection{}) }

// open sends a request, with body as JSON unless it is nil, and returns the reply's body.
func (s service) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var encoded []byte
	if body != nil {
		encoded = encode(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, s.base+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, rejection{errors.New("the address is not valid")}
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if s.keyEnv != "" {
		if s.key() == "" {
			return nil, rejection{fmt.Errorf("the variable %s is not set where koloni was started", s.keyEnv)}
		}
		request.Header.Set("Authorization", "Bearer "+s.key())
	}
	response, err := client().Do(request)
	if err != nil {
		return nil, s.scrub(err)
	}
	status := response.StatusCode
	if status == http.StatusOK {
		return response.Body, nil
	}
	response.Body.Close()
	err = fmt.Errorf("%s answered %d %s", request.URL.Host, status, http.StatusText(status))
	if status == http.StatusTooManyRequests {
		err = fmt.Errorf("%w, so its rate or its daily quota is used up", err)
	} else if status != http.StatusRequestTimeout && status < http.StatusInternalServerError {
		err = rejection{err}
	}
	return nil, err
}

// call is open for a reply that is read whole.
func (s service) call(ctx context.Context, method, path string, body any) ([]byte, error) {
	stream, err := s.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	reply, err := io.ReadAll(io.LimitReader(stream, maxReplyBytes+1))
	if err != nil {
		return nil, s.scrub(err)
	}
	if len(reply) > maxReplyBytes {
		return nil, rejection{fmt.Errorf("the reply is over %d KiB", maxReplyBytes>>10)}
	}
	return reply, nil
}

func (s service) key() string { return strings.TrimSpace(os.Getenv(s.keyEnv)) }

// scrub is for net/http's errors, which quote the address and a malformed reply.
func (s service) scrub(err error) error {
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err
	}
	if key := s.key(); key != "" {
		return errors.New(strings.ReplaceAll(err.Error(), key, "[key]"))
	}
	return err
}

// encode leaves &, < and > as they are, which is shorter and clearer to a model.
func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // this package's types hold only what JSON can
	return text.Bytes()
}
