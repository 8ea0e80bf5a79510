package middleware

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
)

// An exchange is one request on its way through the middleware. It implements [door.Steps].
type exchange struct {
	visit    door.Visit
	progress door.Progress

	request     *http.Request
	readAhead   readAhead
	buffer      body.Buffer // for the request's body, if a rule reads it
	response    response
	next        http.Handler
	namesCaller bool
	setsID      bool
}

func (x *exchange) OnQueued() context.Context {
	if !x.buffer.IsTouched() {
		x.readAhead.read(x.request)
	}
	return x.request.Context()
}

func (x *exchange) CallerLeft() bool { return x.request.Context().Err() != nil }

// OnCallerLeft gives an answer, since the context may have ended at a deadline with the
// caller still there.
func (x *exchange) OnCallerLeft() door.Answer {
	if x.visit.Abandoned() {
		return door.Problem(http.StatusServiceUnavailable, "The request ended while it waited its turn.")
	}
	return door.Problem(http.StatusServiceUnavailable, "The request ended before it could be served.")
}

func (x *exchange) WriteAnswer(status int) {
	body := x.visit.Body()
	x.response.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.response.WriteHeader(status)
	if x.request.Method != http.MethodHead {
		_, _ = x.response.Write(body)
	}
}

func (x *exchange) Forward() door.Answer {
	x.progress.Reached.Store(true)
	inner := x.requestForHandler()
	defer handBack(inner, x.request)
	x.response.setEarlyFields()
	x.next.ServeHTTP(&x.response, inner)
	x.response.end()
	return door.Answer{}
}

func (x *exchange) End() (status int, bytes int64) {
	x.readAhead.release()
	if x.response.status == 0 { // the handler has panicked, perhaps after it set a cost
		x.visit.Responded(0, &x.response)
	}
	return x.response.status, x.response.bytes
}

// handBack makes up for the handler having had a copy of the request: net/http
// removes only the original's uploads, and outer middleware reads its pattern.
func handBack(inner, original *http.Request) {
	if form := inner.MultipartForm; form != nil && form != original.MultipartForm {
		_ = form.RemoveAll()
	}
	original.Pattern = inner.Pattern
}

// requestForHandler returns the request as the gateway would forward it.
func (x *exchange) requestForHandler() *http.Request {
	ctx := x.request.Context()
	outer, _ := ctx.Value(progressKey{}).([]*door.Progress)
	passed := append(slices.Clip(outer), &x.progress)
	r := x.request.WithContext(context.WithValue(ctx, progressKey{}, passed))
	r.Header = x.headerForHandler()
	if x.visit.IsBodyEdited() && r.ContentLength > 0 {
		r.ContentLength = int64(len(x.buffer.Bytes()))
		r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	if x.buffer.IsTouched() {
		r.Body = io.NopCloser(x.buffer.Reader())
		r.GetBody = nil
	} else if x.readAhead.body != nil {
		r.Body = io.NopCloser(x.readAhead.body)
	}
	if x.visit.Slot.Capacity != nil && r.ContentLength != 0 && r.Body != nil {
		r.Body = watchedBody{Reader: x.visit.WatchUpload(r.Body), Closer: r.Body}
	}
	if x.progress.Transfer.IsCharged() && r.ContentLength != 0 {
		r.Body = countedBody{ReadCloser: r.Body, transfer: &x.progress.Transfer}
	}
	return r
}

// headerForHandler makes a copy only if something must change.
func (x *exchange) headerForHandler() http.Header {
	s := &x.visit.Subject
	isPreflight := s.IsPreflight()
	metersBody := x.visit.Needs().ReadsBody()
	if !x.namesCaller && !x.setsID && !isPreflight && !metersBody {
		return x.request.Header
	}

	h := x.request.Header.Clone()
	if isPreflight {
		maps.DeleteFunc(h, func(name string, _ []string) bool { return x.visit.Rules().Identity.CarriesCredentials(name) })
	}
	if x.namesCaller {
		maps.DeleteFunc(h, func(name string, _ []string) bool {
			return strings.HasPrefix(request.Hyphenated(name), identity.HeaderPrefix)
		})
		s.Caller.AddHeaders(h.Set)
	}
	if x.setsID {
		h.Set(request.IDHeader, string(x.visit.RequestID()))
	}
	if metersBody {
		maps.DeleteFunc(h, func(name string, _ []string) bool { return x.visit.IsStale(name) })
		h.Set("Accept-Encoding", x.visit.AcceptEncoding(h.Values("Accept-Encoding")))
	}
	return h
}

type watchedBody struct {
	io.Reader
	io.Closer
}

type countedBody struct {
	io.ReadCloser
	transfer *engine.Transfer
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.transfer.Add(n)
	return n, err
}
