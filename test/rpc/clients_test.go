package rpc

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/noren/noren/test/internal/harness"
)

// A result is what a client makes of a call.
type result struct {
	Replies string
	Code    codes.Code
	Message string
	Trailer string
	Delay   time.Duration // in the error's RetryInfo
}

func (r *result) add(reply *message) {
	r.Replies = strings.TrimSpace(r.Replies + " " + reply.GetValue())
}

// A client sends words to the service. In a bidiStream it awaits each reply before it goes on.
type client func(ctx context.Context, k kind, words string) result

// A dialect is a library's client for one protocol.
type dialect struct {
	name    string
	options []connect.ClientOption // nil for grpc-go
	http1   bool
}

var (
	grpcGo      = dialect{name: "grpc-go"}
	connectGRPC = dialect{name: "gRPC", options: []connect.ClientOption{connect.WithGRPC()}}
	connectJSON = dialect{name: "Connect in JSON", options: []connect.ClientOption{connect.WithProtoJSON()}}
	grpcWeb     = dialect{name: "gRPC-Web", options: []connect.ClientOption{connect.WithGRPCWeb()}, http1: true}
	connectGET  = dialect{name: "Connect with GET", http1: true, options: []connect.ClientOption{
		connect.WithHTTPGet(), connect.WithIdempotency(connect.IdempotencyNoSideEffects),
	}}

	dialects = []dialect{grpcGo, connectGRPC, connectJSON, grpcWeb, connectGET}
)

func (d dialect) kinds() []kind {
	if d.http1 {
		return []kind{unary, serverStream, clientStream}
	}
	return kinds
}

func (d dialect) dial(t *testing.T, url string) client {
	if d.options == nil {
		return dialGRPC(t, url)
	}
	transport := &http.Transport{Protocols: new(http.Protocols), TLSClientConfig: harness.Certificate().ClientConfig()}
	transport.Protocols.SetHTTP1(d.http1)
	transport.Protocols.SetHTTP2(!d.http1)
	transport.Protocols.SetUnencryptedHTTP2(!d.http1)
	t.Cleanup(transport.CloseIdleConnections)
	return func(ctx context.Context, k kind, words string) (r result) {
		method := connect.NewClient[message, message](&http.Client{Transport: transport}, url+k.path(), d.options...)
		if err := callConnect(ctx, method, k, words, &r); err != nil {
			readConnectError(err, &r)
		}
		return r
	}
}

func dialGRPC(t *testing.T, url string, options ...grpc.DialOption) client {
	t.Helper()
	scheme, address, _ := strings.Cut(url, "://")
	security := insecure.NewCredentials()
	if scheme == "https" {
		security = credentials.NewTLS(harness.Certificate().ClientConfig())
	}
	conn, err := grpc.NewClient("passthrough:///"+address, append(options, grpc.WithTransportCredentials(security))...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })

	return func(ctx context.Context, k kind, words string) (r result) {
		stream, err := conn.NewStream(ctx, k.description(), k.path())
		if err == nil {
			err = converse(grpcStream{stream}, k, words, &r)
			r.Trailer = strings.Join(stream.Trailer().Get(trailerName), " ")
		}
		ending := status.Convert(err)
		r.Code = ending.Code()
		r.Message = ending.Message()
		for _, detail := range ending.Details() {
			info, _ := detail.(*errdetails.RetryInfo)
			r.Delay = info.GetRetryDelay().AsDuration()
		}
		return r
	}
}

// A stream is a call in progress, in either library.
type stream interface {
	Send(*message) error
	CloseRequest() error
	Receive() (*message, error)
}

type grpcStream struct{ grpc.ClientStream }

func (s grpcStream) Send(request *message) error { return s.SendMsg(request) }

func (s grpcStream) CloseRequest() error { return s.CloseSend() }

func (s grpcStream) Receive() (*message, error) {
	reply := new(message)
	return reply, s.RecvMsg(reply)
}

// converse ignores a failure to send, since both libraries tell its cause on receiving.
func converse(s stream, k kind, words string, r *result) error {
	requests := []string{words}
	if k.description().ClientStreams {
		requests = strings.Fields(words)
	}
	for _, request := range requests {
		_ = s.Send(wrapperspb.String(request))
		if k != bidiStream {
			continue
		}
		reply, err := s.Receive()
		if err != nil {
			return err
		}
		r.add(reply)
	}
	_ = s.CloseRequest()
	for {
		reply, err := s.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		r.add(reply)
	}
}

func callConnect(ctx context.Context, method *connect.Client[message, message], k kind, words string, r *result) error {
	request := connect.NewRequest(wrapperspb.String(words))
	readResponse := func(response *connect.Response[message], err error) error {
		if err == nil {
			r.add(response.Msg)
			r.Trailer = response.Trailer().Get(trailerName)
		}
		return err
	}
	switch k {
	case unary:
		return readResponse(method.CallUnary(ctx, request))
	case clientStream:
		requests := method.CallClientStream(ctx)
		for word := range strings.FieldsSeq(words) {
			_ = requests.Send(wrapperspb.String(word))
		}
		return readResponse(requests.CloseAndReceive())
	case serverStream:
		replies, err := method.CallServerStream(ctx, request)
		if err != nil {
			return err
		}
		defer replies.Close()
		for replies.Receive() {
			r.add(replies.Msg())
		}
		r.Trailer = replies.ResponseTrailer().Get(trailerName)
		return replies.Err()
	default:
		both := method.CallBidiStream(ctx)
		// Once a response has begun, net/http notices a cancellation only through the request's body.
		defer context.AfterFunc(ctx, func() { _ = both.CloseRequest() })()
		err := converse(both, k, words, r)
		r.Trailer = both.ResponseTrailer().Get(trailerName)
		_ = both.CloseRequest()
		_ = both.CloseResponse()
		return err
	}
}

func readConnectError(err error, r *result) {
	failure, ok := errors.AsType[*connect.Error](err)
	if !ok {
		failure = connect.NewError(connect.CodeUnknown, err)
	}
	r.Code = codes.Code(failure.Code())
	r.Message = failure.Message()
	r.Trailer = failure.Meta().Get(trailerName)
	for _, detail := range failure.Details() {
		value, _ := detail.Value()
		info, _ := value.(*errdetails.RetryInfo)
		r.Delay = info.GetRetryDelay().AsDuration()
	}
}
