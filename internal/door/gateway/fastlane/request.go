package fastlane

import (
	"bytes"
	"net/http"
	"strings"
	"time"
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
	Header Header // without Host, as in net/http
	Body   []byte
	Size   int // of head and body, in bytes

	wantsClose bool // it says "Connection: close"
}

// readRequest parses the request at the start of c.unread into r, and reports whether
// it is plain and complete. It consumes nothing, so net/http can read the same bytes.
func (c *callerConn) readRequest(r *Request) (plain bool) {
	var frame framing
	headSize, plain := c.readHead(r, &frame)
	if !plain || frame.contentLength > MaxBodyBytes {
		return false
	}

	size := headSize + int(frame.contentLength)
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
	r.wantsClose = frame.wantsClose
	return true
}

// readHead parses the request line and the header fields into r and frame.
func (c *callerConn) readHead(r *Request, frame *framing) (size int, plain bool) {
	line, size, ok := c.readLine(0)
	if !ok || !r.parseRequestLine(unsafeString(line)) {
		return 0, false
	}

	var hosts, userAgents int
	for {
		line, size, ok = c.readLine(size)
		if !ok {
			return 0, false
		}
		if len(line) == 0 {
			break
		}
		name, value, ok := parseField(line)
		if !ok || len(r.Header.names) == maxFields {
			return 0, false
		}
		if plain := frame.addField(name, value); !plain {
			return 0, false
		}
		switch name {
		case "Host":
			r.Host = value
			hosts++
			continue
		case "User-Agent":
			userAgents++
		case "Expect", "Te":
			return 0, false
		}
		r.Header.Add(name, value)
	}
	hasValidHost := hosts == 1 && r.Host != "" && hostBytes.containsAll(r.Host)
	return size, hasValidHost && userAgents <= 1
}

// readLine returns the line that begins at c.unread[start], without its CRLF, and the
// offset of the next line. It reads from the connection until the line is complete.
func (c *callerConn) readLine(start int) (line []byte, next int, ok bool) {
	scanned := start
	for {
		if i := bytes.IndexByte(c.unread[scanned:], '\n'); i >= 0 {
			next = scanned + i + 1
			line, ok = cutCR(c.unread[start : next-1])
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
	plainMethod := isToken(r.Method) && r.Method != http.MethodConnect
	return isHTTP11 && plainMethod && isOriginForm(r.Target)
}

// isOriginForm reports whether target is a path with valid percent escapes, and
// perhaps a query.
func isOriginForm(target string) bool {
	if !strings.HasPrefix(target, "/") || !targetBytes.containsAll(target) {
		return false
	}
	path, _, _ := strings.Cut(target, "?")
	for {
		_, afterPercent, found := strings.Cut(path, "%")
		if !found {
			return true
		}
		if len(afterPercent) < 2 || !hexDigits.containsAll(afterPercent[:2]) {
			return false
		}
		path = afterPercent
	}
}

// isRetryable reports whether it is harmless for the upstream to receive r twice.
func (r *Request) isRetryable() bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return len(r.Body) == 0
	default:
		return false
	}
}

// needsContentLength reports whether r is forwarded with a Content-Length. Methods
// that usually have a body get one even if it is zero.
func (r *Request) needsContentLength() bool {
	switch r.Method {
	case http.MethodPost, http.MethodPut, http.MethodPatch:
		return true
	default:
		return len(r.Body) > 0
	}
}
