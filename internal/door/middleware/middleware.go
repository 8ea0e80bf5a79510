// Package middleware is the front door inside a Go server: it asks the engine
// about each request, and then calls the next handler or answers.
package middleware

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

// A Door guards handlers. It must be configured before it serves.
type Door struct {
	door.Door
	settings atomic.Pointer[door.Settings]

	// NamesCallers makes the X-Noren- headers of requests the door's own.
	NamesCallers bool

	// Header, if set, returns what the engine is to take for a request's headers.
	Header func(*http.Request) request.Header
}

// New returns a door that reports trouble to logger, or else to slog's default.
// If now is not nil, limits are decided on its clock.
func New(logger *slog.Logger, now func() time.Time) *Door {
	return &Door{Door: door.Door{Log: &diagnostics.Log{Logger: cmp.Or(logger, slog.Default())}, Now: now}}
}

// Configure applies to the requests that arrive from now on. The log may be nil.
func (d *Door) Configure(e *engine.Engine, accessLog io.Writer) {
	d.settings.Store(&door.Settings{Engine: e, AccessLog: accessLog})
}

// An exchange is one request on its way through a door.
type exchange struct {
	door.Visit
	body     io.Reader // of the request, if it was read during a delay
	spare    int64     // taken from the budget for body
	transfer engine.Transfer
	unsent   bool // the caller left before the handler could be called
	reported atomic.Pointer[map[string]int64]
}

// Guard returns next behind the door.
func (d *Door) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{}
		out, v := &response{ResponseWriter: w, exchange: x, callerLeft: r.Context().Err}, &x.Verdict
		x.Decide(r.Context(), &d.Door, d.settings.Load(), d.view(r))
		x.HintAtProxy("trusted_proxies, which in httplimit is Options.TrustedProxies")
		defer x.finish(out) // also if the handler panics

		if v.Delay > 0 && !x.WaitTurn(r.Context(), func() { x.readAhead(r) }) {
			v.Answer(http.StatusServiceUnavailable, "The request ended while it waited its turn.")
		}
		if v.Status == 0 && r.Context().Err() != nil && v.Needs().Caller {
			x.unsent = true
			v.Answer(http.StatusServiceUnavailable, "The request ended before it could be served.")
		}
		if v.Status != 0 {
			body := x.Body()
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			if out.WriteHeader(v.Status); r.Method != http.MethodHead {
				_, _ = out.Write(body)
			}
			return
		}
		x.Outcome.Reached = true
		v.Follow(&x.transfer)
		inner := x.forHandler(r, d.NamesCallers)
		defer handBack(inner, r)
		out.serve(next, inner)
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
	view := &request.Request{Method: r.Method, Host: r.Host, Header: r.Header, Peer: peerOf(r), HasBody: r.ContentLength != 0}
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

// memory is the budget of all doors in the process.
var memory = sync.OnceValue(func() *budget.Budget { return budget.New(budget.ProcessBytes()) })

// readAhead is for HTTP/1, which notices a hang-up only behind the body. If the
// budget has no bytes to spare, the body waits in the caller's socket.
func (x *exchange) readAhead(r *http.Request) {
	if r.ProtoMajor != 1 || r.ContentLength <= 0 || r.ContentLength > door.MaxReadAheadBytes {
		return
	}
	if r.ContentLength > door.SmallBodyBytes {
		if !memory().TryTakeSpare(r.ContentLength) {
			return
		}
		x.spare = r.ContentLength
	}
	// Outer middleware may have replaced the body with a longer one, or one that fails.
	ahead := bytes.NewBuffer(make([]byte, 0, r.ContentLength+1+bytes.MinRead))
	_, err := ahead.ReadFrom(io.LimitReader(r.Body, r.ContentLength+1))
	rest := io.Reader(r.Body)
	if err != nil {
		rest = failedBody{err}
	}
	x.body = io.MultiReader(ahead, rest)
}

// forHandler returns the request as the gateway would forward it.
func (x *exchange) forHandler(original *http.Request, namesCaller bool) *http.Request {
	outer, _ := original.Context().Value(exchangesKey{}).([]*exchange)
	r := original.WithContext(context.WithValue(original.Context(), exchangesKey{}, append(slices.Clip(outer), x)))
	s, needs := &x.Verdict.Subject, x.Verdict.Needs()
	if x.body != nil {
		r.Body = io.NopCloser(x.body)
	}
	if x.transfer.IsCharged() && r.ContentLength != 0 {
		r.Body = countedBody{r.Body, &x.transfer}
	}
	preflight := s.IsPreflight()
	if !namesCaller && !preflight && len(needs.CostPaths) == 0 {
		return r
	}

	r.Header = r.Header.Clone()
	maps.DeleteFunc(r.Header, func(name string, _ []string) bool {
		return namesCaller && strings.HasPrefix(request.Hyphenated(name), identity.AnnouncementPrefix) ||
			preflight && x.Rules().Identity.CarriesCredentials(name)
	})
	if namesCaller {
		s.Caller.Announce(r.Header.Set)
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
	transfer *engine.Transfer
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.transfer.Add(n)
	return n, err
}

func (x *exchange) finish(out *response) {
	if x.spare > 0 {
		memory().ReleaseSpare(x.spare)
	}
	x.updateOutcome(out)
	status := out.status
	if x.unsent {
		status = accesslog.StatusHungUp
	}
	x.Record(status, out.bytes)
}

func (x *exchange) updateOutcome(out *response) {
	x.Outcome.Header, x.Outcome.Bytes = out, x.transfer.Bytes()
	if costs := x.reported.Load(); costs != nil {
		x.Outcome.Costs = *costs
	}
}

type exchangesKey struct{}

// ReportCost tells every door that ctx has passed what its request has cost.
func ReportCost(ctx context.Context, cost int64) {
	exchanges, _ := ctx.Value(exchangesKey{}).([]*exchange)
	for _, x := range exchanges {
		costs := map[string]int64{}
		for _, limit := range x.Rules().Limits {
			if limit.CostsByResponse() {
				costs[limit.Name] = cost
			}
		}
		x.reported.Store(&costs)
	}
}
