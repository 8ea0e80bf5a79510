package upstream

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http2"

	"github.com/noren/noren/internal/rpc"
)

// roundTripGRPC turns the server's cancellation of a call into the status that a client
// would make of it. A server cancels when the caller's deadline passes, so that must not
// count as a failure of the replica.
func roundTripGRPC(c *http.ClientConn, request *http.Request) (*http.Response, error) {
	sentAt := time.Now()
	status := func() http.Header {
		code := rpc.CodeOfCancellation(request.Header, time.Since(sentAt))
		return http.Header{"Grpc-Status": {strconv.Itoa(int(code))}}
	}
	response, err := c.RoundTrip(request)
	switch {
	case isCancellation(err):
		header := status()
		header.Set("Content-Type", request.Header.Get("Content-Type"))
		return &http.Response{StatusCode: http.StatusOK, Header: header, Body: http.NoBody}, nil
	case err != nil:
		return nil, err
	}
	response.Body = &grpcBody{ReadCloser: response.Body, onCancellation: func() { response.Trailer = status() }}
	return response, nil
}

func isCancellation(err error) bool {
	reset, isReset := errors.AsType[http2.StreamError](err)
	return isReset && reset.Code == http2.ErrCodeCancel
}

// A grpcBody ends without an error if the server cancels the call.
type grpcBody struct {
	io.ReadCloser
	onCancellation func()
}

func (b *grpcBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if isCancellation(err) {
		b.onCancellation()
		return n, io.EOF
	}
	return n, err
}
