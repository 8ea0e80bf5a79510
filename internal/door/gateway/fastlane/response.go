package fastlane

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Response is an upstream's. Reading it reads its body, whose last bytes come
// with io.EOF where its length is known.
type Response struct {
	Status int
	Header Header

	link      *link  // nil once closed
	head      []byte // that Header points into
	length    int64  // negative if it is not known
	unread    int64
	unusual   *http.Response // if net/http has read the head, and so reads the body
	announced []string       // trailers
	ended     bool
	close     bool
}

func (r *Response) readHead(l *link, method string) error {
	r.unusual, r.announced, r.ended = nil, nil, false
	if _, err := l.reader.Peek(1); err != nil {
		return err
	}
	arrived, _ := l.reader.Peek(l.reader.Buffered())
	if end := bytes.Index(arrived, []byte("\r\n\r\n")); end >= 0 {
		if r.head = append(r.head[:0], arrived[:end+2]...); r.parsePlain(method) {
			_, err := l.reader.Discard(end + 4)
			return err
		}
	}
	return r.readUnusual(l, method)
}

// parsePlain reports whether r.head is plain, and says where the body ends.
func (r *Response) parsePlain(method string) bool {
	r.Header.reset()
	first, rest, ok := cutLine(r.head)
	status, versioned := strings.CutPrefix(view(first), "HTTP/1.1 ")
	if status, _, _ = strings.Cut(status, " "); !ok || !versioned || len(status) != 3 || !digits.holdsAll(status) {
		return false
	}
	r.Status = int(status[0]-'0')*100 + int(status[1]-'0')*10 + int(status[2]-'0')

	head := framing{length: -1}
	for len(rest) > 0 {
		var line []byte
		if line, rest, ok = cutLine(rest); !ok {
			return false
		}
		name, value, ok := parseField(line)
		if !ok || !head.note(name, value) {
			return false
		}
		r.Header.Add(name, value)
	}
	if r.length, r.unread, r.close = head.length, head.length, head.close; method == http.MethodHead || !allowsBody(r.Status) {
		r.unread = 0
	}
	return r.unread >= 0
}

func cutLine(text []byte) (line, rest []byte, ok bool) {
	end := bytes.IndexByte(text, '\n')
	line, ok = cutCR(text[:end])
	return line, text[end+1:], ok
}

func (r *Response) readUnusual(l *link, method string) error {
	unusual, err := http.ReadResponse(l.reader, &http.Request{Method: method}) //nolint:bodyclose // closing it would read it to its end
	if err != nil {
		return err
	}
	r.unusual, r.Status, r.length, r.close = unusual, unusual.StatusCode, unusual.ContentLength, unusual.Close
	r.announced = slices.Sorted(maps.Keys(CleanTrailer(unusual.Trailer)))
	r.Header.reset()
	for name, values := range unusual.Header {
		if isToken(name) && !httpguts.HeaderValuesContainsToken(unusual.Header["Connection"], name) {
			for _, value := range values {
				r.Header.Add(name, strings.Trim(value, " \t")) // an empty folded line leaves a space
			}
		}
	}
	return nil
}

// keepAlive returns the lines of the Keep-Alive header.
func (r *Response) keepAlive() []string {
	if r.unusual != nil {
		return r.unusual.Header["Keep-Alive"] // r.Header lacks what Connection names
	}
	return r.Header.Values("Keep-Alive")
}

// CleanTrailer removes the fields that must not follow a body, and returns trailer.
func CleanTrailer(trailer http.Header) http.Header {
	maps.DeleteFunc(trailer, func(name string, _ []string) bool {
		return !isToken(name) || EndsHere(name) || !httpguts.ValidTrailerHeader(name)
	})
	return trailer
}

// Read reads the body.
func (r *Response) Read(p []byte) (n int, err error) {
	switch {
	case r.unusual != nil:
		n, err = r.unusual.Body.Read(p)
	case r.unread > 0:
		n, err = r.link.reader.Read(p[:min(int64(len(p)), r.unread)])
		if r.unread -= int64(n); r.unread == 0 {
			err = io.EOF
		} else if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	default:
		err = io.EOF
	}
	r.ended = errors.Is(err, io.EOF)
	return n, err
}

// Trailer returns the fields behind the body, once that has been read.
func (r *Response) Trailer() http.Header {
	if r.unusual == nil {
		return nil
	}
	return CleanTrailer(r.unusual.Trailer)
}

// Close lets go of the connection. It is used again only if the request has been
// sent whole, and the response has been read to its end with nothing behind it.
func (r *Response) Close() error {
	if l := r.link; l != nil && r.ended && !r.close && l.reader.Buffered() == 0 && len(l.socket.outbox) == 0 {
		l.recycle()
	} else if l != nil {
		l.discard()
	}
	r.link = nil
	return nil
}
