package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"

	"golang.org/x/net/http/httpguts"

	"github.com/noren/noren/internal/network/http1"
)

// A Response is an upstream's response, and a reader of its body. If the body's
// length is known, its last bytes are returned together with io.EOF.
type Response struct {
	Status int
	Header http1.Header

	ContentLength int64    // or http1.UnknownLength
	TrailerNames  []string // as the head announces them

	replica *Replica // nil once the response is closed
	sender  *sender  // of the request's stream

	// One of these is set.
	conn  *conn
	http2 *http2Stream

	head       []byte // the text that Header's strings point into
	remaining  int64  // the bytes of a plain response's body that are still to be read
	bodyEnded  bool
	wantsClose bool

	// fallback is set if the response is not plain. net/http has then parsed the head,
	// and reads the body too.
	fallback *http.Response
}

// reset keeps the response's memory.
func (r *Response) reset() { *r = Response{Header: r.Header, head: r.head} }

// IsUpgrade reports whether the connection has become a WebSocket; see [Response.Tunnel].
func (r *Response) IsUpgrade() bool { return r.Status == http.StatusSwitchingProtocols }

// readHead reads the head of the response to a request with this method.
func (r *Response) readHead(reader *bufio.Reader, method string) error {
	r.fallback = nil
	r.TrailerNames = nil
	r.bodyEnded = false
	if _, err := reader.Peek(1); err != nil {
		return err
	}

	const crlf = "\r\n"
	buffered, _ := reader.Peek(reader.Buffered())
	end := bytes.Index(buffered, []byte(crlf+crlf))
	if end < 0 {
		return r.readHeadWithNetHTTP(reader, method)
	}
	lines := buffered[:end+len(crlf)]
	r.head = append(r.head[:0], lines...)
	if plain := r.parseHead(method); !plain {
		return r.readHeadWithNetHTTP(reader, method)
	}
	_, err := reader.Discard(len(lines) + len(crlf))
	return err
}

// parseHead parses r.head. The response is plain if its syntax is, and if the head
// says where the body ends.
func (r *Response) parseHead(method string) (plain bool) {
	r.Header.Reset()
	line, rest, ok := http1.CutLine(r.head)
	if !ok {
		return false
	}
	r.Status, ok = http1.ParseStatusLine(http1.UnsafeString(line))
	if !ok {
		return false
	}

	frame := http1.Framing{ContentLength: http1.UnknownLength}
	for len(rest) > 0 {
		line, rest, ok = http1.CutLine(rest)
		if !ok {
			return false
		}
		name, value, ok := http1.ParseField(line)
		if !ok {
			return false
		}
		if plain := frame.AddField(name, value); !plain {
			return false
		}
		r.Header.Add(name, value)
	}

	r.ContentLength = frame.ContentLength
	r.wantsClose = frame.WantsClose
	r.remaining = 0
	if http1.ResponseHasBody(method, r.Status) {
		r.remaining = frame.ContentLength
	}
	return r.remaining != http1.UnknownLength
}

func (r *Response) readHeadWithNetHTTP(reader *bufio.Reader, method string) error {
	parsed, err := http.ReadResponse(reader, &http.Request{Method: method}) //nolint:bodyclose // closing it would read it to its end
	if err != nil {
		return err
	}
	r.adopt(parsed)
	return nil
}

// adopt takes over a response that net/http has read.
func (r *Response) adopt(parsed *http.Response) {
	r.fallback = parsed
	r.Status = parsed.StatusCode
	r.ContentLength = parsed.ContentLength
	r.wantsClose = parsed.Close
	r.TrailerNames = http1.TrailerNames(http1.CleanTrailer(parsed.Trailer))

	r.Header.Reset()
	for name, values := range parsed.Header {
		namedByConnection := httpguts.HeaderValuesContainsToken(parsed.Header["Connection"], name)
		if namedByConnection || !http1.IsToken(name) {
			continue
		}
		for _, value := range values {
			r.Header.Add(name, http1.TrimBlanks(value)) // an empty folded line leaves a space behind
		}
	}
}

// statusOfServer returns the status, or 503 for a gRPC call that fails at once as UNAVAILABLE.
func (r *Response) statusOfServer() int {
	const unavailable = "14"
	if r.http2 != nil && r.fallback.Header.Get("Grpc-Status") == unavailable {
		return http.StatusServiceUnavailable
	}
	return r.Status
}

// keepAlive returns the lines of the Keep-Alive header.
func (r *Response) keepAlive() []string {
	if r.fallback != nil {
		return r.fallback.Header["Keep-Alive"] // r.Header lacks the fields that Connection names
	}
	return r.Header.Values("Keep-Alive")
}

// HasArrived reports whether the whole body can be read without waiting. It may not know.
func (r *Response) HasArrived() bool {
	return r.fallback == nil && r.remaining <= int64(r.conn.reader.Buffered())
}

// Read reads the body.
func (r *Response) Read(p []byte) (n int, err error) {
	// gRPC needs a response without a body to end in its first frame, so that is not flushed.
	if r.http2 != nil && r.ContentLength != 0 {
		r.http2.caller.Flush()
	}
	if r.fallback != nil {
		n, err = r.fallback.Body.Read(p)
	} else {
		n, err = r.readPlainBody(p)
	}
	r.bodyEnded = errors.Is(err, io.EOF)
	return n, err
}

func (r *Response) readPlainBody(p []byte) (int, error) {
	if r.remaining <= 0 {
		return 0, io.EOF
	}
	size := min(int64(len(p)), r.remaining)
	n, err := r.conn.reader.Read(p[:size])
	r.remaining -= int64(n)
	switch {
	case r.remaining == 0:
		return n, io.EOF
	case errors.Is(err, io.EOF):
		return n, io.ErrUnexpectedEOF
	default:
		return n, err
	}
}

// Trailer returns the fields that follow the body, once that has been read.
func (r *Response) Trailer() http.Header {
	if r.fallback == nil {
		return nil
	}
	return http1.CleanTrailer(r.fallback.Trailer)
}

// Close ends the exchange. It may be called again.
func (r *Response) Close() error {
	if r.replica == nil {
		return nil
	}
	r.replica.inFlight.Add(-1)
	r.replica = nil
	switch {
	case r.http2 != nil:
		r.http2.cancel() // first, or closing would wait for the request's stream
		_ = r.fallback.Body.Close()
	case r.leavesConnectionClean():
		r.conn.returnToPool()
	default:
		r.conn.discard()
	}
	return nil
}

// leavesConnectionClean reports whether the request has been sent whole, and the response
// has been read whole with nothing after it.
func (r *Response) leavesConnectionClean() bool {
	if !r.bodyEnded || r.wantsClose || r.IsUpgrade() || r.conn.reader.Buffered() > 0 {
		return false
	}
	return r.sender.hasSentAll() && len(r.conn.socket.unsent) == 0
}
