// Package middleware is the front door inside a Go server: it asks the engine
// about each request, and then calls the next handler or answers.
package middleware

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/accesslog"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/request"
)

// A Door guards handlers. Its Engine must be set before it serves.
type Door struct {
	Engine    atomic.Pointer[engine.Engine]
	Log       *accesslog.Diagnostics
	AccessLog io.Writer     // may be nil
	Now       request.Clock // may be nil

	// NamesCallers makes the X-Noren- headers of requests the door's own.
	NamesCallers bool

	// Header, if set, returns what the engine is to take for a request's headers.
	Header func(*http.Request) request.Header

	hintedProxies atomic.Bool
}

// An exchange is one request on its way through a door.
type exchange struct {
	door    *Door
	rules   *engine.Rules
	verdict engine.Verdict
	fields  header.Fields
	body    io.Reader    // of the request, if it was read during a delay
	carried atomic.Int64 // bytes of the request's body, and of a hijacked connection

	mu      sync.Mutex
	outcome engine.Outcome
}

// Guard returns next behind the door.
func (d *Door) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := d.Engine.Load()
		x := &exchange{door: d, rules: e.Rules()}
		out, v := &response{ResponseWriter: w, exchange: x, callerLeft: r.Context().Err}, &x.verdict
		e.Decide(r.Context(), d.view(r), v)
		x.reportTrouble(r.Context())
		defer x.finish(out, time.Now()) // also if the handler panics

		if v.Delay > 0 && !x.waitTurn(r) {
			v.Answer(http.StatusServiceUnavailable, "The request ended while it waited its turn.")
			x.outcome.Abandoned = true
		}
		if v.Status != 0 {
			body := v.AppendBody(nil)
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			if out.WriteHeader(v.Status); r.Method != http.MethodHead {
				_, _ = out.Write(body)
			}
			return
		}
		x.outcome.Reached = true
		inner := x.forHandler(r)
		defer handBack(inner, r)
		next.ServeHTTP(out, inner)
		out.end()
	})
}

// handBack makes up for the handler having had a copy of the request: net/http
// removes only the original's uploads, and outer middleware reads its pattern.
func handBack(inner, original *http.Request) {
	if form := inner.MultipartForm; form != nil && form != original.MultipartForm {
		_ = form.RemoveAll()
	}
	original.Pattern = inner.Pattern
}

func (d *Door) view(r *http.Request) *request.Request {
	view := &request.Request{Method: r.Method, Host: r.Host, Header: r.Header, Peer: peerOf(r), HasBody: r.ContentLength != 0, Time: d.Now.Read()}
	if _, view.Target = request.SplitURL(r.RequestURI); r.RequestURI == "" {
		view.Target = r.URL.RequestURI()
	}
	if d.Header != nil {
		view.Header = d.Header(r)
	}
	return view
}

// peerOf also reads the bare address that other middleware leaves, and takes a
// Unix socket for loopback.
func peerOf(r *http.Request) netip.Addr {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		return peer.Addr()
	}
	bare, _ := netip.ParseAddr(r.RemoteAddr)
	return cmp.Or(bare, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}

func (x *exchange) reportTrouble(ctx context.Context) {
	d, s := x.door, &x.verdict.Subject
	if err := x.verdict.Err; err != nil && ctx.Err() == nil {
		d.Log.Uncounted(err)
	}
	if !d.hintedProxies.Load() && s.FromUntrustedProxy(&x.rules.Proxies) && d.hintedProxies.CompareAndSwap(false, true) {
		d.Log.Warn("A forwarding header was ignored, so all callers behind this peer count as one address. If it is your proxy, add it to trusted_proxies, which in httplimit is Options.TrustedProxies.", "peer", s.Peer)
	}
}

// readAheadBytes bounds the bodies that are read while their request waits.
const readAheadBytes = 1 << 20

// waitTurn reports whether the caller is still there after the verdict's delay.
func (x *exchange) waitTurn(r *http.Request) bool {
	turn := time.After(x.verdict.Delay)
	if r.ProtoMajor == 1 && r.ContentLength > 0 && r.ContentLength <= readAheadBytes {
		// HTTP/1 notices a hang-up only behind the body. Outer middleware may have
		// replaced that with a longer one, or one that fails.
		ahead, err := io.ReadAll(io.LimitReader(r.Body, readAheadBytes+1))
		rest := io.Reader(r.Body)
		if err != nil {
			rest = failedBody{err}
		}
		x.body = io.MultiReader(bytes.NewReader(ahead), rest)
	}
	select {
	case <-turn:
		return true
	case <-r.Context().Done():
		return false
	}
}

// forHandler returns the request as the gateway would forward it.
func (x *exchange) forHandler(original *http.Request) *http.Request {
	outer, _ := original.Context().Value(exchangesKey{}).([]*exchange)
	r := original.WithContext(context.WithValue(original.Context(), exchangesKey{}, append(slices.Clip(outer), x)))
	s, needs, who := &x.verdict.Subject, x.verdict.Needs(), &x.rules.Identity
	if x.body != nil {
		r.Body = io.NopCloser(x.body)
	}
	if needs.Outcome && r.ContentLength != 0 {
		r.Body = countedBody{r.Body, &x.carried}
	}
	if !x.door.NamesCallers && !s.IsPreflight() && len(needs.CostPaths) == 0 {
		return r
	}

	r.Header = r.Header.Clone()
	if x.door.NamesCallers {
		for name := range r.Header {
			if strings.HasPrefix(http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")), "X-Noren-") {
				delete(r.Header, name)
			}
		}
		s.Caller.Announce(r.Header)
	}
	if s.IsPreflight() {
		who.Withhold(r.Header)
	}
	if len(needs.CostPaths) > 0 {
		r.Header.Set("Accept-Encoding", meter.ReadableEncoding(r.Header.Values("Accept-Encoding")))
	}
	return r
}

type failedBody struct{ err error }

func (b failedBody) Read([]byte) (int, error) { return 0, b.err }

type countedBody struct {
	io.ReadCloser
	bytes *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.bytes.Add(int64(n))
	return n, err
}

func (x *exchange) finish(out *response, began time.Time) {
	if m := x.outcome.Meter; m != nil {
		m.Close()
	}
	x.settle(x.verdict.Finish, out)
	if limit := x.verdict.Uncosted; limit != nil {
		x.door.Log.Uncosted(limit.Name)
	}
	if x.door.AccessLog != nil {
		if x.outcome.Abandoned {
			out.status = accesslog.StatusHungUp
		}
		record := accesslog.NewRecord(&x.verdict, out.status, out.bytes, time.Since(began))
		_ = record.Encode(x.door.AccessLog)
	}
}

func (x *exchange) settle(step func(context.Context, *engine.Outcome) error, out *response) {
	x.mu.Lock()
	defer x.mu.Unlock()
	o := &x.outcome
	o.Time, o.Header, o.Bytes = x.door.Now.Read(), out, out.bytes+x.carried.Load()
	if err := step(context.Background(), o); err != nil {
		x.door.Log.Unsettled(err)
	}
}

type exchangesKey struct{}

// ReportCost tells every door that ctx has passed what its request has cost.
func ReportCost(ctx context.Context, cost int64) {
	exchanges, _ := ctx.Value(exchangesKey{}).([]*exchange)
	for _, x := range exchanges {
		costs := map[string]int64{}
		for _, limit := range x.rules.Limits {
			if limit.CostsByResponse() {
				costs[limit.Name] = cost
			}
		}
		x.mu.Lock()
		x.outcome.Costs = costs
		x.mu.Unlock()
	}
}
