// Package httpserver runs net/http within the bounds that protect a process from
// its callers.
package httpserver

import (
	"context"
	"errors"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/rpc"
)

// The bounds that protect a server from its callers.
const (
	MaxHeaderBytes = 64 << 10
	HeaderTimeout  = 10 * time.Second
	StallTimeout   = time.Minute      // for a caller that stops sending or reading a body
	IdleTimeout    = 15 * time.Minute // longer than a load balancer's, so that it is the one to close
)

// The bounds of an HTTP/2 connection. Its window is the sum of its streams', so
// that the bodies of queued requests cannot block one whose turn has come.
const (
	maxStreams    = 250
	streamWindow  = 64 << 10
	maxFrameBytes = 16 << 10
)

// goAwayInterval is how often a drain looks for HTTP/2 connections that have begun since.
const goAwayInterval = 500 * time.Millisecond

// CannotAccept is the warning that is logged when accepting fails, such as when the
// process is out of file descriptors.
const CannotAccept = "New connections cannot be accepted."

// A Server is an HTTP server that charges each request's memory to its connection, and
// refuses the request if there is no room.
type Server struct {
	Log  *diagnostics.Log
	HTTP *http.Server

	// Running is cancelled when the requests in progress are cut off.
	Running context.Context

	// LoopbackIsProxy keeps requests from loopback from being evicted, as if it were
	// a trusted proxy.
	LoopbackIsProxy bool

	// NoRoomStatus chooses the status for a request that there is no room for. It is 503
	// by default.
	NoRoomStatus func(*http.Request) int

	handler       http.HandlerFunc
	takesRPC      bool
	cancelRunning context.CancelFunc
	inProgress    sync.WaitGroup
	malformed     atomic.Int64
}

// New returns a server for handler that reports trouble to log.
func New(handler http.HandlerFunc, log *diagnostics.Log) *Server {
	s := &Server{Log: log, handler: handler}
	s.NoRoomStatus = func(*http.Request) int { return http.StatusServiceUnavailable }
	s.Running, s.cancelRunning = context.WithCancel(context.Background())
	s.HTTP = &http.Server{
		Handler:           http.HandlerFunc(s.serveHTTP),
		MaxHeaderBytes:    MaxHeaderBytes,
		ReadHeaderTimeout: HeaderTimeout,
		IdleTimeout:       IdleTimeout,
		ErrorLog:          log.FromNetHTTP("Accept error", CannotAccept),
		BaseContext:       func(net.Listener) context.Context { return s.Running },
		ConnContext:       connContext,
		ConnState:         TrackState,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerStream:     streamWindow,
			MaxReceiveBufferPerConnection: maxStreams * streamWindow,
			MaxReadFrameSize:              maxFrameBytes,
			CountError:                    s.countHTTP2Error,
		},
	}
	return s
}

// TakeRPC prepares the server for gRPC, gRPC-Web and Connect. It then speaks HTTP/2 without
// TLS to callers that begin with it, and refuses a call with an error of the call's protocol.
// Such an error may have the status 200, so do not use this where a 200 lets a request pass.
func (s *Server) TakeRPC() {
	s.takesRPC = true
	s.HTTP.Protocols = new(http.Protocols)
	s.HTTP.Protocols.SetHTTP1(true)
	s.HTTP.Protocols.SetHTTP2(true)
	s.HTTP.Protocols.SetUnencryptedHTTP2(true)
}

// Serve returns when the server is drained or cut off, or the listener fails. The
// listener's connections must come from an [admission.Table].
func (s *Server) Serve(listener net.Listener) error {
	return s.HTTP.Serve(wrappingListener{
		Listener:        listener,
		onMalformed:     s.countMalformed,
		onBadOpening:    s.warnOfStrayProxyHeader,
		takesPlainHTTP2: s.takesRPC,
	})
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	s.inProgress.Add(1)
	defer s.inProgress.Done()
	defer s.abortOnPanic()
	if http1, ok := r.Context().Value(connKey{}).(http1Tracker); ok {
		http1.markHandled()
	}
	conn := ConnOf(r)
	cost := requestCost(r)
	if !conn.Hold(cost) {
		s.refuse(w, r)
		return
	}
	defer conn.Release(cost)
	if s.LoopbackIsProxy && conn.Peer().IsLoopback() {
		conn.Pin()
		defer conn.Unpin()
	}
	s.handler(w, r)
}

// refuse answers a request that there is no room for, without reading its body.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now())
	_ = control.SetWriteDeadline(time.Now().Add(time.Second))
	if r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
	w.Header().Set("Retry-After", "1")
	if call := rpc.CallOf(r.Method, r.RequestURI, r.Header); s.takesRPC && call.Protocol != rpc.None {
		refuseCall(w, call)
	} else {
		http.Error(w, admission.NoRoomMessage, s.NoRoomStatus(r))
	}
}

func refuseCall(w http.ResponseWriter, call rpc.Call) {
	e := &rpc.Error{Code: rpc.Unavailable, Message: []byte(admission.NoRoomMessage), RetryAfter: time.Second}
	var fields header.Fields
	call.AddFields(&fields, e)
	fields.MergeInto(w.Header())
	w.WriteHeader(call.StatusOfError(http.StatusServiceUnavailable))
	_, _ = w.Write(call.AppendBody(nil, e))
}

// Malformed returns how many requests have failed to parse.
func (s *Server) Malformed() int64 { return s.malformed.Load() }

func (s *Server) countMalformed() {
	s.malformed.Add(1)
	s.Log.WarnThrottled("A request could not be parsed, and was refused.")
}

// countHTTP2Error leaves out the errors that well-formed requests can meet.
func (s *Server) countHTTP2Error(kind string) {
	if strings.HasPrefix(kind, "frame_") || strings.Contains(kind, "PROTOCOL_ERROR") {
		s.countMalformed()
	}
}

// Drain takes no further requests, and returns once none is in progress.
func (s *Server) Drain() {
	// Each call sends GOAWAY only to the connections that speak HTTP/2 by then.
	for done := false; !done; {
		done = s.shutDownWithin(goAwayInterval)
	}
	s.inProgress.Wait() // Shutdown does not wait for WebSockets
}

func (s *Server) shutDownWithin(wait time.Duration) (done bool) {
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	return !errors.Is(s.HTTP.Shutdown(ctx), context.DeadlineExceeded)
}

// CutOff ends the requests in progress.
func (s *Server) CutOff() {
	s.cancelRunning()
	_ = s.HTTP.Close()
}

// abortOnPanic logs a handler's panic, and turns it into the one on which net/http
// aborts the response without logging.
func (s *Server) abortOnPanic() {
	fault := recover()
	if fault == nil {
		return
	}
	if fault != http.ErrAbortHandler { //nolint:errorlint // a panic's value is never wrapped
		s.LogPanic(fault)
	}
	panic(http.ErrAbortHandler)
}

// LogPanic logs the value of a panic. Call it where that was recovered.
func (s *Server) LogPanic(fault any) {
	s.Log.Error("A request failed through a fault in noren.", "panic", fault, "stack", string(debug.Stack()))
}
