package forwardauth

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/network/httpserver"
)

// An exchange is one question from a proxy, and its answer. It implements [door.Steps].
type exchange struct {
	visit    *door.Visit
	progress door.Progress

	question context.Context
	writer   http.ResponseWriter
	dialect  *dialect

	status int
	bytes  int64
}

func (x *exchange) OnQueued() context.Context { return x.question }

func (x *exchange) CallerLeft() bool { return x.question.Err() != nil }

func (x *exchange) OnCallerLeft() door.Answer {
	panic(http.ErrAbortHandler) // merely returning would send 200
}

// Forward tells the proxy to let the request pass. Nothing more will be heard of
// it, so it counts as served.
func (x *exchange) Forward() door.Answer {
	x.progress.Reached.Store(true)
	x.setHeaders()
	x.nameCaller()
	x.status = http.StatusOK
	x.writer.WriteHeader(x.status)
	return door.Answer{}
}

// nameCaller sends an empty name too, so that it replaces a caller's own copy.
func (x *exchange) nameCaller() {
	caller := &x.visit.Subject.Caller
	h := x.writer.Header()
	var empty []string
	set := func(name, value string) {
		h.Set(name, value)
		if value == "" {
			empty = append(empty, name)
		}
	}
	set("X-Noren-Client", caller.Client)
	set("X-Noren-User", caller.User)
	set("X-Noren-Plan", caller.Plan)
	if x.dialect.removalHeader != "" && len(empty) > 0 {
		h.Set(x.dialect.removalHeader, strings.ToLower(strings.Join(empty, ",")))
	}
}

func (x *exchange) WriteAnswer(status int) {
	x.setHeaders()
	body := x.visit.Body()
	x.dialect.refuse(x.writer, status, body)
	x.status = status
	x.bytes = int64(len(body))
}

func (x *exchange) setHeaders() {
	now := time.Now()
	_ = http.NewResponseController(x.writer).SetWriteDeadline(now.Add(httpserver.StallTimeout))
	x.visit.Headers(now).MergeInto(x.writer.Header())
}

func (x *exchange) End() (status int, bytes int64) { return x.status, x.bytes }
