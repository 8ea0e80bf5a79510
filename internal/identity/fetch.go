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
	fetchTimeout  = 3 * time.Second
	maxAnswerSize = 1 << 20
	maxFetches    = 64 // at once, from one service
)

// A Service is an HTTP endpoint of the user's that knows about callers.
type Service struct {
	url       string
	transport *http.Transport
}

// NewService returns the service at url.
func NewService(url string) Service {
	return Service{url, &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxConnsPerHost: maxFetches, MaxIdleConnsPerHost: maxFetches, IdleConnTimeout: time.Minute,
	}}
}

// Get follows no redirect, which could carry a key elsewhere. Its errors quote
// neither the URL nor the answer. It outlasts the caller that set it off, since
// others may be waiting for it too.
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
	if err == nil {
		defer response.Body.Close()
		if body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerSize)); err == nil {
			return response.StatusCode, body, nil
		}
	}
	if ctx.Err() != nil {
		return 0, nil, fmt.Errorf("it did not answer within %v", fetchTimeout)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return 0, nil, op
	}
	return 0, nil, fmt.Errorf("it gave no usable answer (%T)", err)
}

// Close drops idle connections.
func (s Service) Close() {
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
}
