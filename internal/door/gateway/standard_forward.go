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

	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/header"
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

func (x *standardExchange) forward() {
	x.startTally()
	caller := x.request.Context()
	lifetime := caller
	if x.tally.needs.Response {
		var release func()
		lifetime, release = x.outlast(caller)
		defer release()
	}
	ctx, release := x.delivery.start(caller, lifetime, &x.tally.reached)
	defer release()
	ctx = context.WithValue(ctx, exchangeKey{}, x)
	x.sentAt = time.Now()
	x.watchdog.start(x.UpstreamTimeout, func() { x.delivery.cancel(fastlane.ErrTimeout) })
	defer x.watchdog.stop()

	// Any other protocol, such as h2c, would be a tunnel for uncounted requests.
	if !strings.EqualFold(x.request.Header.Get("Upgrade"), "websocket") {
		x.request.Header.Del("Upgrade")
	}
	if x.body != nil {
		_ = x.response.control.EnableFullDuplex()
	}
	x.proxy.ServeHTTP(&x.response, x.request.WithContext(ctx))
}

func (x *standardExchange) rewrite(r *httputil.ProxyRequest) {
	out := r.Out
	out.Host = cmp.Or(x.upstream.host, out.Host)
	out.URL = &url.URL{
		Scheme: x.upstream.URL.Scheme, Host: x.upstream.URL.Host,
		RawPath: x.path, RawQuery: x.Verdict.Subject.Query, ForceQuery: r.In.URL.ForceQuery,
	}
	if out.URL.Path, _ = url.PathUnescape(x.path); out.URL.EscapedPath() != x.path {
		// Only an opaque URL keeps a path that net/url would spell otherwise.
		if out.URL.Opaque = x.path; strings.HasPrefix(x.path, "//") {
			out.URL.Opaque = "//" + cmp.Or(out.Host, out.URL.Host) + x.path
		}
	}

	maps.DeleteFunc(out.Header, func(name string, _ []string) bool { return !x.passesOn(name) })
	maps.DeleteFunc(out.Trailer, func(name string, _ []string) bool { return x.Rules().IsReserved(name) })
	var own header.Fields
	x.ownHeaders(&own, r.In.TLS != nil)
	for name, value := range own.All() {
		out.Header.Add(name, string(value))
	}
	if out.Body != nil {
		out.Body = &forwardedBody{body: x.body, watchdog: &x.watchdog, bytes: &x.tally.bytes, from: x.request, trailer: out.Trailer}
	}
}

func (x *standardExchange) accept(r *http.Response) error {
	x.delivery.responded()
	x.upstream.speaksHTTP2.Store(r.ProtoMajor == 2)
	upgraded := r.StatusCode == http.StatusSwitchingProtocols
	if !x.watchdog.stop() {
		return fastlane.ErrTimeout
	}
	if r.StatusCode < http.StatusContinue || upgraded && r.Request.Header.Get("Upgrade") == "" {
		return fastlane.ErrStatus
	}
	if r.Header["Content-Length"] != nil && r.ContentLength >= 0 && r.StatusCode != http.StatusNotModified {
		r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10)) // not as the upstream spelt it
	}
	fastlane.CleanTrailer(r.Trailer)
	if body := x.responded(r.StatusCode, r.Header, responseBody{r.Body, r}, time.Now()); !upgraded {
		r.Body = body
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

// failed answers a request that got no response from the upstream.
func (x *standardExchange) failed(r *http.Request, err error) {
	switch bodyErr := x.body.failure(); {
	case x.response.status != 0:
		return // the connection has been taken over
	case errors.Is(bodyErr, os.ErrDeadlineExceeded):
		x.Verdict.Answer(http.StatusRequestTimeout, "The request's body stopped arriving.")
	case x.request.Context().Err() != nil:
		x.hangUp()
	case bodyErr != nil:
		x.Verdict.Answer(http.StatusBadRequest, "Bad request: the body is malformed.")
	default:
		x.upstreamFailed(cmp.Or(context.Cause(r.Context()), err))
	}
	x.answer()
}
