package fastlane

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Answer replies with a body of the handler's own, and returns how much of it is
// sent. Like the end of every reply, it leaves when the handler has returned.
func (x *Exchange) Answer(status int, body []byte, now time.Time) (sent int64) {
	x.writeHead(status, int64(len(body)), nil, now)
	if !x.hasBody(status) {
		return 0
	}
	x.out = append(x.out, body...)
	return int64(len(body))
}

// Relay replies with the status of the forwarded request's response, and with what
// body reads from it. Nothing is held back while the upstream is waited for.
func (x *Exchange) Relay(body io.Reader, now time.Time) (sent int64, err error) {
	r := &x.response
	x.writeHead(r.Status, r.length, r.announced, now)
	buffer := CopyBuffers.Get()
	defer CopyBuffers.Put(buffer)
	for err == nil {
		var n int
		if n, err = body.Read(buffer); x.broken != nil {
			return sent, x.broken
		}
		x.writeBody(buffer[:n])
		sent += int64(n)
	}
	if !errors.Is(err, io.EOF) {
		x.Abort()
		return sent, err
	}
	if x.chunked {
		x.out = append(appendTrailer(append(x.out, "0\r\n"...), r.Trailer()), "\r\n"...)
	}
	return sent, nil
}

func (x *Exchange) hasBody(status int) bool { return x.Method != http.MethodHead && allowsBody(status) }

func allowsBody(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

// writeHead takes a negative length for one that is not known.
func (x *Exchange) writeHead(status int, length int64, trailers []string, now time.Time) {
	if status == http.StatusNotModified {
		x.Reply.Del("Content-Type") // as net/http does
	}
	out := x.Reply.appendTo(appendStatus(x.out, status))
	if x.Reply.Values("Date") == nil {
		out = append(out, x.date.field(now)...)
	}
	if len(trailers) > 0 {
		out = appendField(out, "Trailer", strings.Join(trailers, ", "))
	}
	if x.chunked = length < 0 && x.hasBody(status); x.chunked {
		out = append(out, "Transfer-Encoding: chunked\r\n"...)
	} else if length >= 0 && allowsBody(status) {
		out = appendLength(out, length)
	}
	if x.closing = x.closing || x.conn.lane.draining.Load(); x.closing {
		out = append(out, "Connection: close\r\n"...)
	}
	out = append(out, "\r\n"...)
	x.out = out
}

// writeInterim passes on a 1xx response.
func (x *Exchange) writeInterim(r *Response) {
	x.out = appendStatus(x.out, r.Status)
	for name, value := range r.Header.EndToEnd() {
		x.out = appendField(x.out, name, value)
	}
	x.out = append(x.out, "\r\n"...)
}

func (x *Exchange) writeBody(p []byte) {
	if !x.chunked || len(p) == 0 {
		x.out = append(x.out, p...)
		return
	}
	x.out = append(strconv.AppendInt(x.out, int64(len(p)), 16), "\r\n"...)
	x.out = append(append(x.out, p...), "\r\n"...)
}

func appendStatus(dst []byte, status int) []byte {
	dst = append(dst, "HTTP/1.1 "...)
	dst = append(dst, '0'+byte(status/100), '0'+byte(status/10%10), '0'+byte(status%10), ' ')
	return append(append(dst, http.StatusText(status)...), "\r\n"...)
}

func appendTrailer(dst []byte, trailer http.Header) []byte {
	for _, name := range slices.Sorted(maps.Keys(trailer)) {
		for _, value := range trailer[name] {
			dst = appendField(dst, name, strings.Trim(value, " \t"))
		}
	}
	return dst
}

// A date is the Date field of one second.
type date struct {
	second int64
	text   []byte
}

func (d *date) field(now time.Time) []byte {
	if d.second != now.Unix() || d.text == nil {
		d.second, d.text = now.Unix(), now.UTC().AppendFormat(d.text[:0], "Date: "+http.TimeFormat+"\r\n")
	}
	return d.text
}
