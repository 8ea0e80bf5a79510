package identity

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	fetchTimeout     = 3 * time.Second
	maxResponseBytes = 1 << 20
	maxConnections   = 64 // to one service
)

// A Service is an HTTP endpoint that knows about callers: a key lookup, or an issuer's JWKS.
type Service struct {
	url       string
	transport *http.Transport
}

// NewService returns the service at url.
func NewService(url string) Service {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		MaxConnsPerHost:     maxConnections,
		MaxIdleConnsPerHost: maxConnections,
		IdleConnTimeout:     time.Minute,
	}
	return Service{url: url, transport: transport}
}

// Get fetches the service's URL. It follows no redirect, which could carry a key
// elsewhere. It takes no context, because several requests may be waiting for one
// fetch, and it must not end with the one that began it.
func (s Service) Get(header http.Header) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return 0, nil, errors.New("its URL is not valid")
	}
	r.Header = header
	r.Header.Set("Accept", "application/json")
	if password, ok := r.URL.User.Password(); ok {
		r.SetBasicAuth(r.URL.User.Username(), password)
	}

	response, err := s.transport.RoundTrip(r)
	if err != nil {
		return 0, nil, redact(ctx, err)
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	if err != nil {
		return 0, nil, redact(ctx, err)
	}
	return response.StatusCode, body, nil
}

// redact returns an error that is safe to log: it quotes neither the URL nor the response.
func redact(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("it did not answer within %v", fetchTimeout)
	}
	if networkErr, ok := errors.AsType[*net.OpError](err); ok {
		return networkErr
	}
	return fmt.Errorf("it gave no usable answer (%T)", err)
}

// Close drops idle connections.
func (s Service) Close() {
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
}
