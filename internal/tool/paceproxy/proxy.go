// Package paceproxy is package pace as a local proxy, for programs in any language.
package paceproxy

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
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

	// Memory is for the bodies that are held. Nil means [budget.DefaultBytes].
	Memory *budget.Budget

	// CredentialHeader, if set, is the one header that tells callers apart.
	CredentialHeader string

	// AnyHost lets requests name any host. Without it they must name loopback,
	// so that a web page cannot reach the origin by rebinding a name of its own.
	AnyHost bool

	// Progress is told what the proxy waits for. It must not block.
	Progress io.Writer
}

// A Proxy forwards every request to one origin, within its limits.
type Proxy struct {
	options Options
	memory  *budget.Budget
	forward httputil.ReverseProxy

	forwarding atomic.Int64 // requests that are waiting for their turn or under way

	mu      sync.Mutex
	toldAt  map[pace.Wait]time.Time
	skipped int
}

// New returns a proxy that sends with base.
func New(options Options, base http.RoundTripper) *Proxy {
	p := &Proxy{options: options, memory: options.Memory, toldAt: map[pace.Wait]time.Time{}}
	if p.memory == nil {
		p.memory = budget.New(budget.DefaultBytes)
	}
	transport := &pace.Transport{
		Base:           base,
		Limiter:        options.Limiter,
		Limit:          options.Limit,
		MaxWait:        options.MaxWait,
		IdempotentOnly: !options.RetryUnsafe,
		OnWait:         p.tell,
	}
	if options.CredentialHeader != "" {
		transport.Credential = func(r *http.Request) string { return r.Header.Get(options.CredentialHeader) }
	}
	p.forward = httputil.ReverseProxy{
		Transport:      transport,
		Rewrite:        p.rewrite,
		ModifyResponse: p.answered,
		ErrorHandler:   p.failed,
		ErrorLog:       log.New(io.Discard, "", 0),
		FlushInterval:  -1,
	}
	return p
}

// ServeHTTP forwards r to the origin when its turn comes.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !p.options.AnyHost && !request.IsLoopback(r.Host) || !strings.HasPrefix(r.RequestURI, "/") {
		http.Error(w, "noren pace forwards only to its one origin. Use its own address as your base URL.", http.StatusMisdirectedRequest)
		return
	}
	sent, _, _ := strings.Cut(r.RequestURI, "?")
	if _, inside := request.Rebase(sent, "", p.options.Origin.EscapedPath()); !inside {
		http.Error(w, request.ClimbsOut, http.StatusBadRequest)
		return
	}
	body, err := p.holdBody(w, r)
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
	ctx := context.WithValue(r.Context(), callKey{}, call{host: r.Host, body: body})
	p.forward.ServeHTTP(w, r.WithContext(ctx))
}

// A call is what the handling of a response needs to know of the caller's request.
// It travels in the context, under callKey.
type call struct {
	host string    // the caller's name for the proxy
	body *heldBody // nil unless it is held
}

type callKey struct{}

func (p *Proxy) answered(response *http.Response) error {
	c, _ := response.Request.Context().Value(callKey{}).(call)
	if c.body != nil {
		c.body.answered()
	}
	p.rewriteLinks(response, c.host)
	return nil
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.SetURL(p.options.Origin)
	if r.Out.URL.RawQuery = r.In.URL.RawQuery; r.In.URL.Path == "/" && p.options.Origin.Path != "" {
		r.Out.URL.Path, r.Out.URL.RawPath = p.options.Origin.Path, p.options.Origin.RawPath
	}
}

func (p *Proxy) failed(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler)
	}
	cause, _, _ := strings.Cut(err.Error(), `"`) // what follows may quote a cookie
	fmt.Fprintf(p.options.Progress, "%s %s %q failed: %s\n", time.Now().Format(time.TimeOnly), r.Method, p.shown(r.URL), cause)
	http.Error(w, "noren pace got no answer from "+p.options.Origin.Host+".", http.StatusBadGateway)
}
