package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/noren/noren/internal/request"
)

// chooseUpstream sets where the request goes, or else the verdict's answer.
func (x *exchange) chooseUpstream() {
	v := &x.verdict
	var ok bool
	if x.upstream = x.Upstreams[v.Subject.Route]; x.upstream == nil {
		v.Answer(http.StatusNotFound, "No route takes this request.")
	} else if x.path, ok = request.Rebase(v.Subject.Path.Sent, x.upstream.StripPrefix, x.upstream.URL); !ok {
		v.Answer(http.StatusBadRequest, request.ClimbsOut)
	}
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange {
	x, _ := r.Context().Value(exchangeKey{}).(*exchange)
	return x
}

func (x *exchange) forward() {
	ctx, cancel := context.WithCancelCause(context.WithValue(x.startTally(), exchangeKey{}, x))
	defer cancel(nil)
	defer x.outlastCaller(cancel)()
	x.sentAt, x.unsent = time.Now(), false
	x.watchdog.start(x.UpstreamTimeout, func() { cancel(errUpstreamSlow) })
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

func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	out, s := r.Out, &x.verdict.Subject
	out.URL = &url.URL{
		Scheme: x.upstream.URL.Scheme, Host: x.upstream.URL.Host,
		RawPath: x.path, RawQuery: s.Query, ForceQuery: r.In.URL.ForceQuery,
	}
	if out.URL.Scheme == "https" {
		out.Host = ""
	}
	x.setHeaders(r)

	if out.URL.Path, _ = url.PathUnescape(x.path); out.URL.EscapedPath() != x.path {
		// Only an opaque URL keeps a path that net/url would spell otherwise.
		if out.URL.Opaque = x.path; strings.HasPrefix(x.path, "//") {
			out.URL.Opaque = "//" + cmp.Or(out.Host, out.URL.Host) + x.path
		}
	}
	if out.Body != nil {
		out.Body = &forwardedBody{body: x.body, watchdog: &x.watchdog, bytes: &x.tally.bytes, from: x.request, trailer: out.Trailer}
	}
}

var errUpstreamSlow = errors.New("the upstream did not answer in time")

func (x *exchange) responded(r *http.Response) error {
	if !x.watchdog.stop() {
		return errUpstreamSlow
	}
	if x.Observer != nil {
		x.Observer.UpstreamResponded(time.Since(x.sentAt))
	}
	x.tallyResponse(r)
	return nil
}

// failed answers a request that got no response from the upstream.
func (x *exchange) failed(r *http.Request, err error) {
	v, origin := &x.verdict, x.upstream.URL.Scheme+"://"+x.upstream.URL.Host
	bodyErr := x.body.failure()
	switch {
	case x.response.status != 0:
		return // the connection has been taken over
	case errors.Is(bodyErr, os.ErrDeadlineExceeded):
		v.Answer(http.StatusRequestTimeout, "The request's body stopped arriving.")
	case x.request.Context().Err() != nil:
		x.hangUp()
	case bodyErr != nil:
		v.Answer(http.StatusBadRequest, "Bad request: the body is malformed.")
	case errors.Is(err, errUpstreamSlow) || errors.Is(context.Cause(r.Context()), errUpstreamSlow):
		x.gateway.log.Trouble("The upstream " + origin + " did not answer within " + x.UpstreamTimeout.String() + ".")
		v.Answer(http.StatusGatewayTimeout, "The upstream did not answer in time.")
	case neverConnected(err):
		x.unsent = true
		x.gateway.log.Trouble("The upstream " + origin + " cannot be reached: " + rootCause(err).Error() + ".")
		v.Answer(http.StatusBadGateway, "The upstream cannot be reached.")
	default:
		x.gateway.log.Trouble("The upstream "+origin+" gave no usable answer.", slog.String("cause", withoutQuotes(err.Error())))
		v.Answer(http.StatusBadGateway, "The upstream gave no usable answer.")
	}
	x.answer()
}

func neverConnected(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func rootCause(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New(dns.Err)
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// withoutQuotes cuts an error short where it starts to quote a message, which
// may hold a cookie or echo a key.
func withoutQuotes(text string) string {
	text, _, _ = strings.Cut(text, `"`)
	return strings.TrimRight(text, ": ")
}
