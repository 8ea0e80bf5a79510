// Package paceproxy is package pace as a local proxy, for programs in any language.
package paceproxy

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/pace"
)

// Options say what a [Proxy] forwards to, and how.
type Options struct {
	Origin      *url.URL // requests go below its path
	MaxWait     time.Duration
	RetryUnsafe bool

	// Limiter and Limit are as in [pace.Transport].
	Limiter *noren.Limiter
	Limit   noren.Limit

	// Memory is for the bodies that are buffered. Nil means [budget.DefaultBytes].
	Memory *budget.Budget

	// CredentialHeader, if set, is the one header that tells callers apart.
	CredentialHeader string

	// AnyHost lets requests name any host. Without it they must name loopback,
	// so that a web page cannot reach the origin by rebinding a name of its own.
	AnyHost bool

	// Progress gets a line for waits and failures. It must not block.
	Progress io.Writer
}

// A Proxy forwards every request to one origin, within its limits.
type Proxy struct {
	options  Options
	memory   *budget.Budget
	progress *progressLog
	forward  httputil.ReverseProxy

	forwarding atomic.Int64 // requests that are waiting or in flight

}

// New returns a proxy that sends with base.
func New(options Options, base http.RoundTripper) *Proxy {
	p := &Proxy{
		options:  options,
		memory:   options.Memory,
		progress: newProgressLog(options.Progress, options.Origin),
	}
	if p.memory == nil {
		p.memory = budget.New(budget.DefaultBytes)
	}
	transport := &pace.Transport{
		Base:           base,
		Limiter:        options.Limiter,
		Limit:          options.Limit,
		MaxWait:        options.MaxWait,
		IdempotentOnly: !options.RetryUnsafe,
		OnWait:         p.progress.logWait,
	}
	if options.CredentialHeader != "" {
		transport.Credential = func(r *http.Request) string { return r.Header.Get(options.CredentialHeader) }
	}
	p.forward = httputil.ReverseProxy{
		Transport:      transport,
		Rewrite:        p.rewrite,
		ModifyResponse: p.modifyResponse,
		ErrorHandler:   p.handleError,
		ErrorLog:       log.New(io.Discard, "", 0),
		FlushInterval:  -1,
	}
	return p
}

// ServeHTTP forwards r to the origin as soon as the limits allow.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	hostAllowed := p.options.AnyHost || request.IsLoopback(r.Host)
	targetIsPath := strings.HasPrefix(r.RequestURI, "/") // a client of a forward proxy sends a whole URL
	if !hostAllowed || !targetIsPath {
		http.Error(w, "noren pace forwards only to its one origin. Use its own address as your base URL.", http.StatusMisdirectedRequest)
		return
	}
	sent, _, _ := strings.Cut(r.RequestURI, "?")
	if _, inside := request.Rebase(sent, "", p.options.Origin.EscapedPath()); !inside {
		http.Error(w, request.PathEscapesMessage, http.StatusBadRequest)
		return
	}
	body, err := p.bufferBody(w, r)
	if err != nil {
		http.Error(w, "The request's body was cut short.", http.StatusBadRequest)
		return
	}
	if body != nil {
		defer body.release()
	}
	p.forwarding.Add(1)
	defer p.forwarding.Add(-1)
	w.Header()["Content-Type"] = nil // or net/http would guess one
	ctx := context.WithValue(r.Context(), callerInfoKey{}, callerInfo{host: r.Host, body: body})
	p.forward.ServeHTTP(w, r.WithContext(ctx))
}

// callerInfo is what the handling of a response needs to know of the caller's request.
// It travels in the context, under callerInfoKey.
type callerInfo struct {
	host string        // the caller's name for the proxy
	body *bufferedBody // nil unless it is buffered
}

type callerInfoKey struct{}

func (p *Proxy) modifyResponse(response *http.Response) error {
	info, _ := response.Request.Context().Value(callerInfoKey{}).(callerInfo)
	if info.body != nil {
		info.body.stopResending()
	}
	p.rewriteLinks(response, info.host)
	return nil
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.SetURL(p.options.Origin)
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops the parameters that it cannot parse
	if r.In.URL.Path == "/" && p.options.Origin.Path != "" {
		// The proxy's root stands for the origin's path itself, without an added slash.
		r.Out.URL.Path = p.options.Origin.Path
		r.Out.URL.RawPath = p.options.Origin.RawPath
	}
}

func (p *Proxy) handleError(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler)
	}
	p.progress.logFailure(r, err)
	http.Error(w, "noren pace got no answer from "+p.options.Origin.Host+".", http.StatusBadGateway)
}
