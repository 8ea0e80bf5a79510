package fastlane

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/noren/noren/internal/network/http1"
	"github.com/noren/noren/internal/upstream"
)

// Answer replies with the handler's own status and body, and returns how many bytes
// of the body will be sent. The reply is written when the handler has returned.
func (x *Exchange) Answer(status int, body []byte, now time.Time) (sent int64) {
	x.writeHead(status, int64(len(body)), nil, now)
	if !http1.ResponseHasBody(x.Method, status) {
		return 0
	}
	x.output = append(x.output, body...)
	return int64(len(body))
}

// Relay replies with the status of an upstream's response, and with body, which must read
// from that response. Whatever has arrived is written to the caller before each wait for
// the upstream, and the rest when the handler has returned.
func (x *Exchange) Relay(response *upstream.Response, body io.Reader, now time.Time) (sent int64, err error) {
	x.writeHead(response.Status, response.ContentLength, response.TrailerNames, now)
	buffer := http1.NewCopyBuffer()
	defer buffer.Release()
	for err == nil {
		var n int
		n, err = body.Read(buffer[:])
		if x.callerErr != nil { // reading from the upstream also flushes to the caller
			return sent, x.callerErr
		}
		x.writeBody(buffer[:n])
		sent += int64(n)
	}
	if !errors.Is(err, io.EOF) {
		x.Abort()
		return sent, err
	}
	if x.chunked {
		x.output = http1.AppendLastChunk(x.output, response.Trailer())
	}
	return sent, nil
}

// writeHead adds the reply's head to the output. contentLength may be http1.UnknownLength.
func (x *Exchange) writeHead(status int, contentLength int64, trailerNames []string, now time.Time) {
	if status == http.StatusNotModified {
		x.Reply.Del("Content-Type") // as net/http does
	}
	lengthIsKnown := contentLength >= 0
	x.chunked = !lengthIsKnown && http1.ResponseHasBody(x.Method, status)
	if x.conn.lane.draining.Load() {
		x.closeAfterReply = true
	}

	output := appendStatusLine(x.output, status)
	output = x.Reply.AppendTo(output)
	if x.Reply.Values("Date") == nil {
		output = append(output, x.date.line(now)...)
	}
	if x.chunked {
		output = http1.AppendChunked(output, trailerNames)
	} else if lengthIsKnown && http1.StatusAllowsBody(status) {
		output = http1.AppendContentLength(output, contentLength)
	}
	if x.closeAfterReply {
		output = append(output, "Connection: close\r\n"...)
	}
	output = append(output, "\r\n"...)
	x.output = output
}

// Inform passes on a 1xx response.
func (x *Exchange) Inform(status int, header *http1.Header) {
	x.output = appendStatusLine(x.output, status)
	for name, value := range header.EndToEnd() {
		x.output = http1.AppendField(x.output, name, value)
	}
	x.output = append(x.output, "\r\n"...)
}

func (x *Exchange) writeBody(p []byte) {
	if x.chunked {
		x.output = http1.AppendChunk(x.output, p)
	} else {
		x.output = append(x.output, p...)
	}
}

func appendStatusLine(dst []byte, status int) []byte {
	hundreds := byte(status / 100)
	tens := byte(status / 10 % 10)
	ones := byte(status % 10)
	dst = append(dst, "HTTP/1.1 "...)
	dst = append(dst, '0'+hundreds, '0'+tens, '0'+ones, ' ')
	dst = append(dst, http.StatusText(status)...)
	return append(dst, "\r\n"...)
}

// A dateCache keeps the Date header's line, so that it is formatted once a second.
type dateCache struct {
	second int64
	text   []byte
}

func (d *dateCache) line(now time.Time) []byte {
	if d.second != now.Unix() || d.text == nil {
		d.second = now.Unix()
		d.text = now.UTC().AppendFormat(d.text[:0], "Date: "+http.TimeFormat+"\r\n")
	}
	return d.text
}
