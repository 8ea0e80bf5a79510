//go:build unix

package soak

import (
	"context"
	"crypto/tls"
	"net/http"
	"strings"
)

// newHTTP2Transport speaks nothing else. It repeats only a request that the gateway
// has said it did not take.
func newHTTP2Transport(config *tls.Config) *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Transport{Protocols: protocols, TLSClientConfig: config.Clone(), MaxConnsPerHost: 1}
}

func (r *rig) exchangeHTTP2(p *process, q *request, c *call) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	origin := "http://" + p.address
	if p.gateway.tls != nil {
		origin = "https://" + p.address
	}
	asked, err := http.NewRequestWithContext(ctx, q.method(), origin+q.target, strings.NewReader(q.body))
	if err != nil {
		return err
	}
	asked.Header = q.fields(c.id)
	if q.chunked {
		asked.ContentLength = -1
	}
	response, err := p.connections.http2.RoundTrip(asked)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return r.readResponse(response, q, c)
}

// fields are the request's header lines, for a client that takes them by name.
func (q *request) fields(id int) http.Header {
	fields := http.Header{}
	for _, line := range q.headerLines(id) {
		name, value, _ := strings.Cut(line, ": ")
		fields.Add(name, value)
	}
	return fields
}
