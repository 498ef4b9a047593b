package upstream

import (
	"context"
	"net"
	"net/http"
	"strconv"

	"github.com/koloni-dev/koloni/netpolicy/hosts"
)

// ServiceTransport is for koloni's own requests to a service that the person named. It connects with DialService.
func (d *Dialer) ServiceTransport() *http.Transport {
	return &http.Transport{
		TLSClientConfig: d.TLSConfig(""),
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			host, digits, _ := net.SplitHostPort(address) // The transport has joined them.
			port, err := strconv.ParseUint(digits, 10, 16)
			if err != nil {
				return nil, err
			}
			return d.DialService(ctx, hosts.Target{Host: host, Port: uint16(port)})
		},
	}
}
