package gateway

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/network/http1"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/rpc"
	"github.com/noren/noren/internal/upstream"
)

// Forward is a step of [door.Steps].
func (x *standardExchange) Forward() door.Answer {
	if !x.fitsRequestLine() {
		return door.Problem(http.StatusBadRequest, "Bad request: the method or the host has a character that it cannot have.")
	}
	answer := x.forward(x)
	if x.response.brokeOff {
		panic(http.ErrAbortHandler) // or the caller would take the response for complete
	}
	return answer
}

// fitsRequestLine is false for what only HTTP/2 can carry, such as a space in a method. The
// engine has checked the target.
func (x *standardExchange) fitsRequestLine() bool {
	r := x.request
	return http1.IsToken(r.Method) && httpguts.ValidHostHeader(r.Host)
}

func (x *standardExchange) Context() context.Context { return x.request.Context() }

func (x *standardExchange) isSecure() bool { return x.request.TLS != nil }

func (x *standardExchange) describe(out *upstream.Request) (extraBytes int) {
	in := x.request
	out.Method = in.Method
	out.Protocol = protocolFor(in)
	connection := in.Header["Connection"]
	for name, values := range in.Header {
		if http1.IsHopByHop(name) || httpguts.HeaderValuesContainsToken(connection, name) || !x.passesOn(name) {
			continue
		}
		for _, value := range values {
			out.Header.Add(name, http1.TrimBlanks(value))
		}
	}
	if httpguts.HeaderValuesContainsToken(in.Header["Te"], "trailers") {
		out.Header.Add("Te", "trailers")
	}
	// Any other protocol, such as h2c, would be a tunnel for uncounted requests.
	out.WebSocket = strings.EqualFold(in.Header.Get("Upgrade"), "websocket") && httpguts.HeaderValuesContainsToken(connection, "Upgrade")
	if x.body != nil {
		out.Stream = x.newStream()
	}

	extraBytes = httpserver.HeadBytesHeld(in)
	if out.Protocol.MayBeHTTP2(x.route.hasTLS()) {
		extraBytes += upstream.HTTP2Window
	}
	return extraBytes
}

// protocolFor tries HTTP/2 without TLS only for calls that may send and receive at once,
// which few servers allow over HTTP/1.1.
func protocolFor(r *http.Request) upstream.Protocol {
	contentType := strings.ToLower(r.Header.Get("Content-Type"))
	isGRPC := strings.HasPrefix(contentType, "application/grpc") && !strings.HasPrefix(contentType, "application/grpc-web")
	switch {
	case r.ProtoMajor == 1:
		return upstream.HTTP1
	case r.Method != http.MethodPost:
		return upstream.HTTP2OverTLS
	case isGRPC:
		return upstream.HTTP2
	case strings.HasPrefix(contentType, "application/connect+"), strings.HasPrefix(contentType, "application/grpc-web") && r.ContentLength < 0:
		return upstream.HTTP2IfOffered
	default:
		return upstream.HTTP2OverTLS
	}
}

func (x *standardExchange) newStream() *upstream.Stream {
	in := x.request
	_ = x.response.control.EnableFullDuplex()
	x.body.isForwarded = true
	if in.ProtoMajor == 2 && in.ContentLength < 0 {
		x.body.mayIdle = rpc.CallOf(in.Method, in.RequestURI, in.Header).Protocol.IsFramed()
	}
	stream := &upstream.Stream{Length: in.ContentLength, AwaitsContinue: strings.EqualFold(in.Header.Get("Expect"), "100-continue")}
	if x.visit.IsBodyEdited() && stream.Length > 0 {
		stream.Length = int64(len(x.buffer.Bytes()))
	}
	stream.Trailer = http1.CleanTrailer(in.Trailer.Clone())
	maps.DeleteFunc(stream.Trailer, func(name string, _ []string) bool { return x.visit.Rules().IsReserved(name) })
	stream.Reader = &forwardedBody{source: x.visit.WatchUpload(x.bodyToForward()), bytes: &x.progress.Transfer, from: in, trailer: stream.Trailer}
	return stream
}

// bodyToForward returns the request's body from wherever it has been read to.
func (x *standardExchange) bodyToForward() io.Reader {
	switch {
	case x.buffer.IsTouched():
		return x.buffer.Reader()
	case x.body.ahead != nil:
		return x.body.ahead
	default:
		return x.body
	}
}

func (x *standardExchange) answerFailure() (_ door.Answer, isCallersFault bool) {
	switch bodyErr := x.body.failure(); {
	case errors.Is(bodyErr, os.ErrDeadlineExceeded):
		return door.Problem(http.StatusRequestTimeout, "The request's body stopped arriving."), true
	case x.CallerLeft():
		return x.OnCallerLeft(), true
	case bodyErr != nil:
		return door.Problem(http.StatusBadRequest, "Bad request: the body is malformed."), true
	default:
		return door.Answer{}, false
	}
}
