package rpc

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

type message = wrapperspb.StringValue

// A kind of call is also the name of the service's method for it.
type kind string

const (
	unary        kind = "Unary"
	serverStream kind = "ServerStream"
	clientStream kind = "ClientStream"
	bidiStream   kind = "BidiStream"
)

var kinds = []kind{unary, serverStream, clientStream, bidiStream}

func (k kind) path() string { return "/test.Words/" + string(k) }

func (k kind) description() *grpc.StreamDesc {
	return &grpc.StreamDesc{
		StreamName:    string(k),
		ClientStreams: k == clientStream || k == bidiStream,
		ServerStreams: k == serverStream || k == bidiStream,
	}
}

// Every call that the service takes ends with this trailer.
const (
	trailerName  = "x-cost"
	trailerValue = "7"
)

// A service repeats words in capitals. It obeys these instead:
//
//	fail=N    ends the call with the code N
//	hang      waits until the call is cancelled, or its deadline passes
//	idle=D    says nothing for so long
//	deadline  says whether the call has one
type service struct {
	calls    atomic.Int64
	hanging  atomic.Int64
	released atomic.Int64 // calls that have stopped hanging
}

func (s *service) serve(ctx context.Context, k kind, receive func() (*message, error), send func(*message) error) error {
	s.calls.Add(1)
	if k == clientStream {
		// Over HTTP/1.1, net/http notices a hang-up only once the body has been read.
		receive = receiveAll(receive)
	}
	var unsent []string
	for isFirst := true; isFirst || k == bidiStream; isFirst = false {
		request, err := receive()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		for word := range strings.FieldsSeq(request.GetValue()) {
			reply, err := s.replyTo(ctx, word)
			if err != nil {
				return err
			}
			if !k.description().ServerStreams {
				unsent = append(unsent, reply)
			} else if err := send(wrapperspb.String(reply)); err != nil {
				return err
			}
		}
	}
	if k.description().ServerStreams {
		return nil
	}
	return send(wrapperspb.String(strings.Join(unsent, " ")))
}

// receiveAll makes one request of all.
func receiveAll(receive func() (*message, error)) func() (*message, error) {
	return func() (*message, error) {
		var words []string
		for {
			request, err := receive()
			if errors.Is(err, io.EOF) {
				return wrapperspb.String(strings.Join(words, " ")), nil
			}
			if err != nil {
				return nil, err
			}
			words = append(words, request.GetValue())
		}
	}
}

func (s *service) replyTo(ctx context.Context, word string) (string, error) {
	switch command, argument, _ := strings.Cut(word, "="); command {
	case "fail":
		code, _ := strconv.Atoi(argument)
		return "", status.Error(codes.Code(code), "as asked")
	case "hang":
		s.hanging.Add(1)
		<-ctx.Done()
		s.released.Add(1)
		return "", status.FromContextError(ctx.Err()).Err()
	case "idle":
		pause, _ := time.ParseDuration(argument)
		time.Sleep(pause)
		return "AWAKE", nil
	case "deadline":
		_, has := ctx.Deadline()
		return strconv.FormatBool(has), nil
	default:
		return strings.ToUpper(word), nil
	}
}

// grpcServer returns the service as grpc-go serves it.
func (s *service) grpcServer(options ...grpc.ServerOption) *grpc.Server {
	description := &grpc.ServiceDesc{ServiceName: "test.Words"}
	for _, k := range kinds {
		method := k.description()
		method.Handler = func(_ any, stream grpc.ServerStream) error {
			stream.SetTrailer(metadata.Pairs(trailerName, trailerValue))
			receive := func() (*message, error) {
				request := new(message)
				return request, stream.RecvMsg(request)
			}
			return s.serve(stream.Context(), k, receive, func(reply *message) error { return stream.SendMsg(reply) })
		}
		description.Streams = append(description.Streams, *method)
	}
	server := grpc.NewServer(options...)
	server.RegisterService(description, nil)
	return server
}

// connectHandler returns the service as connect-go serves it, in all three protocols.
func (s *service) connectHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(unary.path(), connect.NewUnaryHandler(unary.path(),
		func(ctx context.Context, request *connect.Request[message]) (*connect.Response[message], error) {
			return s.respondOnce(ctx, unary, just(request.Msg))
		}, connect.WithIdempotency(connect.IdempotencyNoSideEffects)))
	mux.Handle(clientStream.path(), connect.NewClientStreamHandler(clientStream.path(),
		func(ctx context.Context, stream *connect.ClientStream[message]) (*connect.Response[message], error) {
			return s.respondOnce(ctx, clientStream, func() (*message, error) {
				request := new(message)
				return request, stream.Conn().Receive(request)
			})
		}))
	mux.Handle(serverStream.path(), connect.NewServerStreamHandler(serverStream.path(),
		func(ctx context.Context, request *connect.Request[message], stream *connect.ServerStream[message]) error {
			return withTrailer(stream.ResponseTrailer(), s.serve(ctx, serverStream, just(request.Msg), stream.Send))
		}))
	mux.Handle(bidiStream.path(), connect.NewBidiStreamHandler(bidiStream.path(),
		func(ctx context.Context, stream *connect.BidiStream[message, message]) error {
			return withTrailer(stream.ResponseTrailer(), s.serve(ctx, bidiStream, stream.Receive, stream.Send))
		}))
	return mux
}

func just(request *message) func() (*message, error) {
	return func() (*message, error) { return request, nil }
}

func (s *service) respondOnce(ctx context.Context, k kind, receive func() (*message, error)) (*connect.Response[message], error) {
	response := new(connect.Response[message])
	err := s.serve(ctx, k, receive, func(reply *message) error {
		response.Msg = reply
		return nil
	})
	return response, withTrailer(response.Trailer(), err)
}

// withTrailer puts the trailer where connect-go wants it, which for a failure is in the error.
func withTrailer(trailer http.Header, err error) error {
	if err == nil {
		trailer.Set(trailerName, trailerValue)
		return nil
	}
	failure := connect.NewError(connect.Code(status.Code(err)), errors.New(status.Convert(err).Message()))
	failure.Meta().Set(trailerName, trailerValue)
	return failure
}
