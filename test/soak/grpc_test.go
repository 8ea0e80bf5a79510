//go:build unix

package soak

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// streamLength is how many messages answer a call. Each is the call's id.
const streamLength = 3

// serveStream is every method of the upstream's gRPC service.
func serveStream(_ any, stream grpc.ServerStream) error {
	id := new(wrapperspb.Int64Value)
	if err := stream.RecvMsg(id); err != nil {
		return err
	}
	for range streamLength {
		if err := stream.SendMsg(id); err != nil {
			return err
		}
	}
	if slices.Contains(metadata.ValueFromIncomingContext(stream.Context(), behaviourHeader), string(holds)) {
		<-stream.Context().Done()
	}
	return nil
}

func (p *process) grpcClient() (*grpc.ClientConn, error) {
	cs := &p.connections
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.grpc != nil {
		return cs.grpc, nil
	}
	security := insecure.NewCredentials()
	if p.gateway.tls != nil {
		security = credentials.NewTLS(p.gateway.tls)
	}
	var err error
	cs.grpc, err = grpc.NewClient("passthrough:///"+p.address, grpc.WithTransportCredentials(security))
	return cs.grpc, err
}

// exchangeGRPC calls the method that is named after the request's target. It cancels
// a stream that the upstream holds open.
func (r *rig) exchangeGRPC(p *process, q *request, c *call) error {
	client, err := p.grpcClient()
	if err != nil {
		return err
	}
	sent := metadata.MD{}
	for name, values := range q.fields(c.id) {
		sent.Append(name, values...)
	}
	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(r.t.Context(), sent), patience)
	defer cancel()
	stream, err := client.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/soak.Service/"+strings.Trim(q.target, "/"))
	if err != nil {
		return err
	}
	_ = stream.SendMsg(wrapperspb.Int64(int64(c.id))) // a failure shows in RecvMsg

	var ids []int64
	message := new(wrapperspb.Int64Value)
	for err = stream.RecvMsg(message); err == nil; err = stream.RecvMsg(message) {
		if q.upstream == holds {
			return errHungUp
		}
		ids = append(ids, message.Value)
	}
	header, _ := stream.Header()
	told := metadata.Join(header, stream.Trailer())
	switch {
	case errors.Is(err, io.EOF):
		c.status = http.StatusOK
		if !slices.Equal(ids, slices.Repeat([]int64{int64(c.id)}, streamLength)) {
			r.t.Errorf("call %d got the messages %v", c.id, ids)
		}
	case status.Code(err) == codes.ResourceExhausted:
		c.status = http.StatusTooManyRequests
	case status.Code(err) == codes.Unavailable && len(told.Get("Retry-After")) > 0: // a 502 has the same code
		c.status = http.StatusServiceUnavailable
	default:
		return err
	}
	c.remaining, _ = strconv.Atoi(strings.Join(told.Get("X-RateLimit-Remaining"), ""))
	return nil
}
