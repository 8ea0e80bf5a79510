package upstream

import (
	"errors"
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// sendOverHTTP2 tries once more if the connection turns out to be closing.
func (x *Exchange) sendOverHTTP2(replica *Replica, dialTimeout time.Duration) (err error) {
	for range 2 {
		var c *http.ClientConn
		ctx, cancel := x.dialContext(dialTimeout)
		c, err = replica.http2.reserve(ctx)
		cancel()
		if err != nil {
			return err
		}
		if x.isCancelled() {
			c.Release()
			return context.Canceled
		}
		err = x.roundTripHTTP2(c, replica)
		mayRetry := !x.Reached || (x.isRepeatable() && !errors.Is(err, ErrTimeout))
		if err == nil || !mayRetry {
			return err
		}
	}
	return err
}

func (x *Exchange) roundTripHTTP2(c *http.ClientConn, replica *Replica) error {
	ctx, cancel := context.WithCancel(x.lifetime())
	var wroteHead atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { wroteHead.Store(true) }})

	request := x.asHTTP2(replica).WithContext(ctx)
	stream := x.Stream
	if stream == nil {
		stream = &Stream{Reader: bytes.NewReader(bytes.Clone(x.Body)), Length: int64(len(x.Body))} // net/http may read it late
	}
	body := &sender{watchedStream: watchStream(stream, x.Timeout, cancel)}
	x.Response.sender = body
	if stream.Length != 0 {
		request.Body = io.NopCloser(body.watchedStream)
		request.ContentLength = stream.Length
		request.Trailer = stream.Trailer
	}

	response, err := c.RoundTrip(request) //nolint:bodyclose // Response.Close does it
	inTime := body.watchdog.stop()
	wasCancelled := ctx.Err() != nil // which races with the write
	x.Reached = x.Reached || err == nil || wroteHead.Load() || wasCancelled
	switch {
	case !inTime:
		cancel()
		return ErrTimeout
	case err != nil:
		cancel()
		return err
	}
	x.Response.adopt(response)
	x.Response.http2 = &http2Stream{caller: x.caller, cancel: cancel}
	return nil
}

// An http2Stream is what a response has in place of a connection of its own.
type http2Stream struct {
	caller Caller
	cancel context.CancelFunc
}

// asHTTP2 copies every text, because net/http may keep them for longer than their buffer lasts.
func (x *Exchange) asHTTP2(replica *Replica) *http.Request {
	host := strings.Clone(x.hostAt(replica))
	target := &url.URL{Scheme: replica.server.scheme(), Host: host, Opaque: strings.Clone(x.Path)} // keeps the path as it is spelt
	if strings.HasPrefix(x.Path, "//") {
		target.Opaque = "//" + host + x.Path
	}
	query, hasQuery := strings.CutPrefix(x.Query, "?")
	target.RawQuery = strings.Clone(query)
	target.ForceQuery = hasQuery

	header := http.Header{}
	for line := range strings.Lines(string(x.Header.AppendTo(nil))) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\r\n"), ": ")
		header.Add(name, value)
	}
	header["User-Agent"] = []string{header.Get("User-Agent")} // an empty one keeps Go's own out
	return &http.Request{Method: strings.Clone(x.Method), URL: target, Host: host, Header: header}
}
