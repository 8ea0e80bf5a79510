package fastlane

import (
	"bytes"
	"net/http"
	"strings"
	"time"

	"github.com/noren/noren/internal/network/http1"
)

// A request beyond any of these bounds is handed off to net/http.
const (
	maxHeadBytes = 16 << 10

	// maxFields bounds the number of header fields. Each takes more memory than its
	// text, and what a connection is charged on admission must cover that.
	maxFields = 256

	// MaxBodyBytes bounds the bodies that the lane reads whole. net/http streams the others.
	MaxBodyBytes = 64 << 10

	// bodyTimeout is how long after the head the body may take to arrive.
	bodyTimeout = 500 * time.Millisecond
)

// A Request is a plain request that has been read whole.
type Request struct {
	Method string
	Target string // path and query
	Host   string
	Header http1.Header // without Host, as in net/http
	Body   []byte
	Size   int // of head and body, in bytes

	wantsClose bool // it says "Connection: close"
}

// readRequest parses the request at the start of c.unread into r, and reports whether
// it is plain and complete. It consumes nothing, so net/http can read the same bytes.
func (c *callerConn) readRequest(r *Request) (plain bool) {
	var frame http1.Framing
	headSize, plain := c.readHead(r, &frame)
	if !plain || frame.ContentLength > MaxBodyBytes {
		return false
	}

	size := headSize + int(frame.ContentLength)
	if len(c.unread) < size {
		_ = c.socket.SetReadDeadline(time.Now().Add(bodyTimeout))
	}
	for len(c.unread) < size {
		if err := c.readMore(); err != nil {
			return false
		}
	}
	r.Body = c.unread[headSize:size]
	r.Size = size
	r.wantsClose = frame.WantsClose
	return true
}

// readHead parses the request line and the header fields into r and frame.
func (c *callerConn) readHead(r *Request, frame *http1.Framing) (size int, plain bool) {
	line, size, ok := c.readLine(0)
	if !ok || !r.parseRequestLine(http1.UnsafeString(line)) {
		return 0, false
	}

	hosts := 0
	for {
		line, size, ok = c.readLine(size)
		if !ok {
			return 0, false
		}
		if len(line) == 0 {
			break
		}
		name, value, ok := http1.ParseField(line)
		if !ok || r.Header.Len() == maxFields {
			return 0, false
		}
		if plain := frame.AddField(name, value); !plain {
			return 0, false
		}
		switch name {
		case "Host":
			r.Host = value
			hosts++
			continue
		case "Expect", "Te":
			return 0, false
		}
		r.Header.Add(name, value)
	}
	return size, hosts == 1 && http1.IsHost(r.Host)
}

// readLine returns the line that begins at c.unread[start], without its CRLF, and the
// offset of the next line. It reads from the connection until the line is complete.
func (c *callerConn) readLine(start int) (line []byte, next int, ok bool) {
	scanned := start
	for {
		if i := bytes.IndexByte(c.unread[scanned:], '\n'); i >= 0 {
			next = scanned + i + 1
			line, ok = http1.CutCR(c.unread[start : next-1])
			return line, next, ok && next <= maxHeadBytes
		}
		if c.headDeadline.IsZero() {
			c.startHeadTimeout()
		}
		scanned = len(c.unread)
		if scanned > maxHeadBytes {
			return nil, 0, false
		}
		if err := c.readMore(); err != nil {
			return nil, 0, false
		}
	}
}

func (r *Request) parseRequestLine(line string) (plain bool) {
	line, isHTTP11 := strings.CutSuffix(line, " HTTP/1.1")
	r.Method, r.Target, _ = strings.Cut(line, " ")
	plainMethod := http1.IsToken(r.Method) && r.Method != http.MethodConnect
	return isHTTP11 && plainMethod && http1.IsOriginForm(r.Target)
}
