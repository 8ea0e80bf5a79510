package gateway

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/network/http1"
	"github.com/noren/noren/internal/rpc"
	"github.com/noren/noren/internal/upstream"
)

func (x *standardExchange) Inform(status int, header *http1.Header) {
	if !x.request.ProtoAtLeast(1, 1) {
		return
	}
	x.copyHeader(header)
	x.response.ResponseWriter.WriteHeader(status)
	clear(x.response.Header()) // net/http would send them again with the final response
}

// copyHeader copies each text, because net/http may keep it for longer than its buffer lasts.
func (x *standardExchange) copyHeader(from *http1.Header) {
	to := x.response.Header()
	for name, value := range from.EndToEnd() {
		field := name + value // one copy for both
		name = field[:len(name)]
		to[name] = append(to[name], field[len(name):])
	}
}

func (x *standardExchange) Flush() {
	if x.response.hasUnflushed {
		_ = x.response.flush() // the next write fails too
	}
}

func (x *standardExchange) relay(response *upstream.Response, body io.Reader, _ time.Time) error {
	x.copyHeader(&response.Header)
	if response.IsUpgrade() {
		return x.relayWebSocket(response)
	}
	header := x.response.Header()
	if response.ContentLength >= 0 && response.Status != http.StatusNotModified {
		header.Set("Content-Length", strconv.FormatInt(response.ContentLength, 10))
	}
	if len(response.TrailerNames) > 0 && http1.ResponseHasBody(x.request.Method, response.Status) {
		header.Set("Trailer", strings.Join(response.TrailerNames, ", "))
	}
	x.response.WriteHeader(response.Status)

	if err := x.copyBody(body); err != nil {
		x.breakOff()
		return err
	}
	if response.ContentLength < 0 && x.request.ProtoMajor == 1 {
		x.Flush() // or net/http would give a short body a length, and drop its trailer
	}
	for _, name := range response.TrailerNames {
		delete(header, name) // or a header of that name would be sent again
	}
	for name, values := range response.Trailer() {
		header[http.TrailerPrefix+name] = values
	}
	return nil
}

// breakOff ends a response whose body cannot be completed. A gRPC client would take a reset
// for INTERNAL, so it is told UNAVAILABLE, as if it had lost the connection itself.
func (x *standardExchange) breakOff() {
	x.Flush()
	header := x.response.Header()
	if x.request.ProtoMajor == 2 && rpc.IsGRPC(header) && !x.CallerLeft() {
		rpc.SetTrailers(header, rpc.Unavailable, "The upstream's response broke off.")
	} else {
		x.response.brokeOff = true
	}
}

func (x *standardExchange) copyBody(body io.Reader) error {
	buffer := http1.NewCopyBuffer()
	defer buffer.Release()
	for {
		n, err := body.Read(buffer[:])
		if n > 0 {
			if _, err := x.response.Write(buffer[:n]); err != nil {
				x.response.callerFailed = true
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
