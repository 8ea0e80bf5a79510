package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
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
	ctx, cancel, wroteHead := cancelAfterHead(x.lifetime())
	request := x.asHTTP2(replica).WithContext(ctx)
	stream := x.Stream
	if stream == nil {
		stream = &Stream{Reader: bytes.NewReader(bytes.Clone(x.Body)), Length: int64(len(x.Body))} // net/http may read it late
	}
	body, stopWatching := x.watchHTTP2(stream, replica, cancel)
	x.Response.sender = &sender{watchedStream: body}
	if stream.Length != 0 {
		request.Body = io.NopCloser(body)
		request.ContentLength = stream.Length
		request.Trailer = stream.Trailer
	}

	roundTrip := (*http.ClientConn).RoundTrip
	if x.Protocol == HTTP2 {
		roundTrip = roundTripGRPC
	}
	response, err := roundTrip(c, request) //nolint:bodyclose // Response.Close does it
	inTime := stopWatching()
	wasCancelled := ctx.Err() != nil // the head may then still be on its way
	x.Reached = x.Reached || err == nil || wroteHead() || wasCancelled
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

// headGrace is how long a hang-up waits for the request's head to be written.
const headGrace = time.Second

// cancelAfterHead returns a context for one request. It ends with lifetime, but not before
// the head is written: otherwise nobody could say whether the upstream had received it.
func cancelAfterHead(lifetime context.Context) (_ context.Context, _ context.CancelFunc, wroteHead func() bool) {
	written, markWritten := context.WithCancel(context.Background())
	ctx, cancel := context.WithCancel(httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{WroteHeaders: markWritten}))
	stopWatching := context.AfterFunc(lifetime, func() {
		select {
		case <-written.Done():
		case <-ctx.Done():
		case <-time.After(headGrace):
		}
		cancel()
	})
	end := func() {
		stopWatching()
		cancel()
	}
	return ctx, end, func() bool { return written.Err() != nil }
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
