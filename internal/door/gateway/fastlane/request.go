package fastlane

import (
	"bytes"
	"net/http"
	"strings"
	"time"
)

const (
	maxHeadBytes = 16 << 10
	maxFields    = 256 // each takes more memory than its bytes, which a connection's cost must cover

	// MaxBodyBytes bounds the bodies that the lane takes. net/http streams the others.
	MaxBodyBytes = 64 << 10

	bodyPatience = 500 * time.Millisecond
)

// A Request is one that the lane has taken.
type Request struct {
	Method string
	Target string // path and query
	Host   string
	Header Header // without Host, as in net/http
	Body   []byte
	Size   int // of head and body

	close bool
}

// readRequest reads a request from the start of c.in, and returns its size. It
// consumes nothing. A request that stops short is not plain either.
func (c *conn) readRequest(r *Request) (size int, plain bool) {
	line, size, ok := c.readLine(0)
	if !ok || !r.parseFirstLine(view(line)) {
		return 0, false
	}
	var head framing
	hosts, agents := 0, 0
	for {
		if line, size, ok = c.readLine(size); !ok {
			return 0, false
		}
		if len(line) == 0 {
			break
		}
		name, value, ok := parseField(line)
		if !ok || !head.note(name, value) || len(r.Header.names) == maxFields {
			return 0, false
		}
		switch name {
		case "Host":
			r.Host = value
			hosts++
			continue
		case "User-Agent":
			agents++
		case "Expect", "Te":
			return 0, false
		}
		r.Header.Add(name, value)
	}
	if hosts != 1 || agents > 1 || r.Host == "" || !hostBytes.holdsAll(r.Host) || head.length > MaxBodyBytes {
		return 0, false
	}

	end := size + int(head.length)
	if len(c.in) < end {
		_ = c.socket.SetReadDeadline(time.Now().Add(bodyPatience))
	}
	for len(c.in) < end {
		if c.fill() != nil {
			return 0, false
		}
	}
	r.Body, r.close = c.in[size:end], head.close
	return end, true
}

// readLine returns the line at start without its CRLF, and where the next begins.
func (c *conn) readLine(start int) (line []byte, next int, ok bool) {
	for scanned := start; ; {
		if i := bytes.IndexByte(c.in[scanned:], '\n'); i >= 0 {
			next = scanned + i + 1
			line, ok = cutCR(c.in[start : next-1])
			return line, next, ok && next <= maxHeadBytes
		}
		if c.headDeadline.IsZero() {
			c.expectHead()
		}
		if scanned = len(c.in); scanned > maxHeadBytes || c.fill() != nil {
			return nil, 0, false
		}
	}
}

func (r *Request) parseFirstLine(line string) bool {
	line, ok := strings.CutSuffix(line, " HTTP/1.1")
	r.Method, r.Target, _ = strings.Cut(line, " ")
	return ok && isToken(r.Method) && r.Method != http.MethodConnect && isOriginForm(r.Target)
}

func isOriginForm(target string) bool {
	if !strings.HasPrefix(target, "/") || !targetBytes.holdsAll(target) {
		return false
	}
	path, _, _ := strings.Cut(target, "?")
	for {
		var escaped bool
		if _, path, escaped = strings.Cut(path, "%"); !escaped {
			return true
		}
		if len(path) < 2 || !hexDigits.holdsAll(path[:2]) {
			return false
		}
	}
}
