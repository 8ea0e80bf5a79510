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
	"slices"
	"strings"

	"github.com/noren/noren/internal/request"
)

// chooseUpstream sets where the request goes, or else the verdict's answer.
func (x *exchange) chooseUpstream() {
	v, path := &x.verdict, &x.verdict.Subject.Path
	if x.upstream = x.Upstreams[v.Subject.Route]; x.upstream == nil {
		v.Answer(http.StatusNotFound, "No route takes this request.")
		return
	}
	base := strings.TrimSuffix(x.upstream.URL.EscapedPath(), "/")
	if base == "" && x.upstream.StripPrefix == "" {
		x.path = path.Sent
		return
	}
	rest := stripPrefix(path.Sent, x.upstream.StripPrefix)
	var below request.Path
	if rest != "" && (below.Read(rest) != nil || below.AboveRoot) {
		v.Answer(http.StatusBadRequest, "Bad request: the path climbs out of its route.")
		return
	}
	if x.path = base + rest; x.path == "" {
		x.path = "/"
	}
}

// stripPrefix removes whole segments from a path as sent, however it spells them.
func stripPrefix(sent, prefix string) string {
	rest := sent
	for want := range strings.SplitSeq(strings.TrimPrefix(prefix, "/"), "/") {
		if want == "" || rest == "" {
			return sent
		}
		segment, _, _ := strings.Cut(rest[1:], "/")
		got, _ := url.PathUnescape(segment)
		if want, _ = url.PathUnescape(want); got != want {
			return sent
		}
		rest = rest[1+len(segment):]
	}
	return rest
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange {
	x, _ := r.Context().Value(exchangeKey{}).(*exchange)
	return x
}

func (x *exchange) forward() {
	ctx, cancel := context.WithCancelCause(context.WithValue(x.request.Context(), exchangeKey{}, x))
	defer cancel(nil)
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
		out.Body = &forwardedBody{body: x.body, watchdog: &x.watchdog, from: x.request, trailer: out.Trailer}
	}
}

// forwardingHeaders are believed only from a trusted proxy.
var forwardingHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

func (x *exchange) setHeaders(r *httputil.ProxyRequest) {
	in, out, s := r.In.Header, r.Out.Header, &x.verdict.Subject
	proxies := &x.Engine.Rules().Proxies
	trusted := proxies.Trusts(s.Peer)
	isOurs := func(name string) bool {
		return strings.HasPrefix(name, "X-Noren-") || name == proxies.Header || slices.Contains(forwardingHeaders, name)
	}
	for name := range out {
		// CGI, WSGI and Rack read an underscore as a hyphen.
		if isOurs(name) || strings.Contains(name, "_") && isOurs(http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))) {
			delete(out, name)
		}
	}
	for name := range r.Out.Trailer {
		if isOurs(name) {
			delete(r.Out.Trailer, name)
		}
	}

	r.SetXForwarded()
	if trusted {
		for name, lines := range in {
			if name == request.XForwardedFor {
				out.Set(name, strings.Join(lines, ", ")+", "+out.Get(name))
			} else if name == proxies.Header || slices.Contains(forwardingHeaders, name) {
				out[name] = lines
			}
		}
	}
	for _, field := range [...][2]string{{"X-Noren-Client", s.Caller.Client}, {"X-Noren-Plan", s.Caller.Plan}} {
		if field[1] != "" {
			out.Set(field[0], field[1])
		}
	}
	for name, value := range x.upstream.SetHeaders {
		switch {
		case name == "Host":
			r.Out.Host = value
		case value == "":
			out.Del(name)
		default:
			out.Set(name, value)
		}
	}
}

var errUpstreamSlow = errors.New("the upstream did not answer in time")

func (x *exchange) responded(*http.Response) error {
	if !x.watchdog.stop() {
		return errUpstreamSlow
	}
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
		x.gateway.warn("The upstream " + origin + " did not answer within " + x.UpstreamTimeout.String() + ".")
		v.Answer(http.StatusGatewayTimeout, "The upstream did not answer in time.")
	case neverConnected(err):
		x.gateway.warn("The upstream " + origin + " cannot be reached: " + rootCause(err).Error() + ".")
		v.Answer(http.StatusBadGateway, "The upstream cannot be reached.")
	default:
		x.gateway.warn("The upstream "+origin+" gave no usable answer.", slog.String("cause", withoutQuotes(err)))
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
func withoutQuotes(err error) string {
	text, _, _ := strings.Cut(err.Error(), `"`)
	return strings.TrimRight(text, ": ")
}
