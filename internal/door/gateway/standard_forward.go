package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/network/admission"
)

func (g *Gateway) newProxy(transport http.RoundTripper) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport:      transport,
		Rewrite:        func(r *httputil.ProxyRequest) { exchangeOf(r.In).rewrite(r) },
		ModifyResponse: func(r *http.Response) error { return exchangeOf(r.Request).accept(r) },
		ErrorHandler:   func(_ http.ResponseWriter, r *http.Request, err error) { exchangeOf(r).failed(r, err) },
		ErrorLog:       g.Log.FromNetHTTP("read error during body copy", brokeOff),
		BufferPool:     &fastlane.CopyBuffers,
		// Streams are flushed at once. This holds back a body of known length
		// just long enough for a small one to leave in a single packet.
		FlushInterval: 5 * time.Millisecond,
	}
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *standardExchange {
	x, _ := r.Context().Value(exchangeKey{}).(*standardExchange)
	return x
}

// Forward is a step of [door.Steps].
func (x *standardExchange) Forward() door.Answer {
	if refusal := x.chooseUpstream(); refusal.IsSet() {
		return refusal
	}
	if !x.holdRoom(x.extraBytes()) {
		return door.Unavailable(admission.NoRoomMessage)
	}
	defer x.releaseRoom()

	caller := x.request.Context()
	lifetime := caller
	if x.visit.Needs().Cost {
		x.detached = detach(caller, x.conn.Context(), x.generation.UpstreamTimeout)
		defer x.detached.release()
		lifetime = x.detached.ctx
	}
	ctx, release := x.delivery.start(caller, lifetime, &x.progress.Reached)
	defer release()
	ctx = context.WithValue(ctx, exchangeKey{}, x)
	x.sentAt = time.Now()
	x.watchdog.start(x.generation.UpstreamTimeout, func() { x.delivery.cancel(fastlane.ErrTimeout) })
	defer x.watchdog.stop()

	// Any other protocol, such as h2c, would be a tunnel for uncounted requests.
	if !strings.EqualFold(x.request.Header.Get("Upgrade"), "websocket") {
		x.request.Header.Del("Upgrade")
	}
	if x.body != nil {
		_ = x.response.control.EnableFullDuplex()
	}
	x.generation.proxy.ServeHTTP(&x.response, x.request.WithContext(ctx))
	return x.failure
}

func (x *standardExchange) rewrite(r *httputil.ProxyRequest) {
	out := r.Out
	out.Host = cmp.Or(x.upstream.host, out.Host)
	out.URL = x.upstreamURL(out.Host)
	out.URL.ForceQuery = r.In.URL.ForceQuery

	maps.DeleteFunc(out.Header, func(name string, _ []string) bool { return !x.passesOn(name) })
	maps.DeleteFunc(out.Trailer, func(name string, _ []string) bool { return x.visit.Rules().IsReserved(name) })
	var own header.Fields
	x.writeOwnHeaders(&own, r.In.TLS != nil)
	for name, value := range own.All() {
		out.Header.Add(name, string(value))
	}
	if x.visit.IsBodyEdited() && out.ContentLength > 0 {
		out.ContentLength = int64(len(x.buffer.Bytes()))
	}
	if out.Body != nil {
		out.Body = &forwardedBody{source: x.bodyToForward(), watchdog: &x.watchdog, bytes: &x.progress.Transfer, from: x.request, trailer: out.Trailer}
	}
}

// bodyToForward returns the request's body from wherever it has been read to.
func (x *standardExchange) bodyToForward() io.Reader {
	switch {
	case x.buffer.IsTouched():
		return x.buffer.Reader()
	case x.body.ahead != nil:
		return x.body.ahead
	default:
		return x.body
	}
}

// upstreamURL keeps the path as the caller spelt it.
func (x *standardExchange) upstreamURL(host string) *url.URL {
	u := &url.URL{Scheme: x.upstream.URL.Scheme, Host: x.upstream.URL.Host, RawPath: x.path}
	u.RawQuery, _ = x.queryWithoutKey()
	u.Path, _ = url.PathUnescape(x.path)
	if u.EscapedPath() == x.path {
		return u
	}
	// Only an opaque URL keeps a path that net/url would spell otherwise.
	u.Opaque = x.path
	if strings.HasPrefix(x.path, "//") {
		u.Opaque = "//" + cmp.Or(host, u.Host) + x.path
	}
	return u
}

func (x *standardExchange) accept(r *http.Response) error {
	x.delivery.responded()
	x.upstream.speaksHTTP2.Store(r.ProtoMajor == 2)
	if !x.watchdog.stop() {
		return fastlane.ErrTimeout
	}
	upgraded := r.StatusCode == http.StatusSwitchingProtocols
	upgradedUnasked := upgraded && r.Request.Header.Get("Upgrade") == ""
	if r.StatusCode < http.StatusContinue || upgradedUnasked {
		return fastlane.ErrUnexpectedStatus
	}
	if r.Header["Content-Length"] != nil && r.ContentLength >= 0 && r.StatusCode != http.StatusNotModified {
		r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10)) // not as the upstream spelt it
	}
	fastlane.CleanTrailer(r.Trailer)
	body := x.responded(r.StatusCode, r.Header, responseBody{ReadCloser: r.Body, response: r}, time.Now())
	if upgraded {
		return nil
	}
	r.Body = body
	if filter := x.visit.UsageFilter(r.Header); filter != nil {
		r.Body = &filteredBody{ReadCloser: body, filter: filter}
		r.ContentLength = -1
		r.Header.Del("Content-Length")
	}
	return nil
}

type responseBody struct {
	io.ReadCloser
	response *http.Response
}

func (b responseBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		fastlane.CleanTrailer(b.response.Trailer)
	}
	return n, err
}

func (b responseBody) Trailer() http.Header { return b.response.Trailer }

// failed chooses the answer to a request that got no response from the upstream.
func (x *standardExchange) failed(r *http.Request, err error) {
	switch bodyErr := x.body.failure(); {
	case x.response.status != 0:
		// The connection has been taken over.
	case errors.Is(bodyErr, os.ErrDeadlineExceeded):
		x.failure = door.Problem(http.StatusRequestTimeout, "The request's body stopped arriving.")
	case x.request.Context().Err() != nil:
		x.OnCallerLeft()
	case bodyErr != nil:
		x.failure = door.Problem(http.StatusBadRequest, "Bad request: the body is malformed.")
	default:
		x.failure = x.upstreamFailed(cmp.Or(context.Cause(r.Context()), err))
	}
}
