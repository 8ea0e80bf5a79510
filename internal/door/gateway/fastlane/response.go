package fastlane

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Response is an upstream's response, and a reader of its body. If the body's
// length is known, its last bytes are returned together with io.EOF.
type Response struct {
	Status int
	Header Header

	upstream      *upstreamConn // nil once the response is closed
	head          []byte        // the text that Header's strings point into
	contentLength int64         // or unknownLength
	remaining     int64         // the bytes of a plain response's body that are still to be read
	trailerNames  []string      // as the head announces them
	bodyEnded     bool
	wantsClose    bool

	// fallback is set if the response is not plain. net/http has then parsed the head,
	// and reads the body too.
	fallback *http.Response
}

// ForgetLength makes the reply state no length, for a body that changes on its way.
func (r *Response) ForgetLength() { r.contentLength = unknownLength }

// readHead reads the head of the response to a request with this method.
func (r *Response) readHead(reader *bufio.Reader, method string) error {
	r.fallback = nil
	r.trailerNames = nil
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
	r.Header.reset()
	line, rest, ok := cutLine(r.head)
	if !ok {
		return false
	}
	r.Status, ok = parseStatusLine(unsafeString(line))
	if !ok {
		return false
	}

	frame := framing{contentLength: unknownLength}
	for len(rest) > 0 {
		line, rest, ok = cutLine(rest)
		if !ok {
			return false
		}
		name, value, ok := parseField(line)
		if !ok {
			return false
		}
		if plain := frame.addField(name, value); !plain {
			return false
		}
		r.Header.Add(name, value)
	}

	r.contentLength = frame.contentLength
	r.wantsClose = frame.wantsClose
	r.remaining = 0
	if responseHasBody(method, r.Status) {
		r.remaining = frame.contentLength
	}
	return r.remaining != unknownLength
}

func parseStatusLine(line string) (status int, ok bool) {
	rest, isHTTP11 := strings.CutPrefix(line, "HTTP/1.1 ")
	code, _, _ := strings.Cut(rest, " ")
	if !isHTTP11 || len(code) != 3 || !digits.containsAll(code) {
		return 0, false
	}
	for i := range len(code) {
		status = 10*status + int(code[i]-'0')
	}
	return status, true
}

func (r *Response) readHeadWithNetHTTP(reader *bufio.Reader, method string) error {
	parsed, err := http.ReadResponse(reader, &http.Request{Method: method}) //nolint:bodyclose // closing it would read it to its end
	if err != nil {
		return err
	}
	r.fallback = parsed
	r.Status = parsed.StatusCode
	r.contentLength = parsed.ContentLength
	r.wantsClose = parsed.Close
	r.trailerNames = slices.Sorted(maps.Keys(CleanTrailer(parsed.Trailer)))

	r.Header.reset()
	for name, values := range parsed.Header {
		namedByConnection := httpguts.HeaderValuesContainsToken(parsed.Header["Connection"], name)
		if namedByConnection || !isToken(name) {
			continue
		}
		for _, value := range values {
			r.Header.Add(name, trimBlanks(value)) // an empty folded line leaves a space behind
		}
	}
	return nil
}

// keepAlive returns the lines of the Keep-Alive header.
func (r *Response) keepAlive() []string {
	if r.fallback != nil {
		return r.fallback.Header["Keep-Alive"] // r.Header lacks the fields that Connection names
	}
	return r.Header.Values("Keep-Alive")
}

// Read reads the body.
func (r *Response) Read(p []byte) (n int, err error) {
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
	n, err := r.upstream.reader.Read(p[:size])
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
	return CleanTrailer(r.fallback.Trailer)
}

// Close returns the connection to its pool if the request has been sent whole, and
// the response has been read whole with nothing after it. Otherwise it closes the
// connection.
func (r *Response) Close() error {
	upstream := r.upstream
	if upstream == nil {
		return nil
	}
	r.upstream = nil
	requestSent := len(upstream.socket.unsent) == 0
	responseRead := r.bodyEnded && upstream.reader.Buffered() == 0
	if requestSent && responseRead && !r.wantsClose {
		upstream.returnToPool()
	} else {
		upstream.discard()
	}
	return nil
}
