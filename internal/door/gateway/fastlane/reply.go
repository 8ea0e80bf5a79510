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

// Answer replies with the handler's own status and body, and returns how many bytes
// of the body will be sent. The reply is written when the handler has returned.
func (x *Exchange) Answer(status int, body []byte, now time.Time) (sent int64) {
	x.writeHead(status, int64(len(body)), nil, now)
	if !responseHasBody(x.Method, status) {
		return 0
	}
	x.output = append(x.output, body...)
	return int64(len(body))
}

// Relay replies with the status of the response that Forward returned, and with body,
// which must read from that response. Whatever has arrived is written to the caller
// before each wait for the upstream, and the rest when the handler has returned.
func (x *Exchange) Relay(body io.Reader, now time.Time) (sent int64, err error) {
	response := &x.response
	x.writeHead(response.Status, response.contentLength, response.trailerNames, now)
	buffer := CopyBuffers.Get()
	defer CopyBuffers.Put(buffer)
	for err == nil {
		var n int
		n, err = body.Read(buffer)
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
		x.writeLastChunk(response.Trailer())
	}
	return sent, nil
}

// writeHead adds the reply's head to the output. contentLength may be unknownLength.
func (x *Exchange) writeHead(status int, contentLength int64, trailerNames []string, now time.Time) {
	if status == http.StatusNotModified {
		x.Reply.Del("Content-Type") // as net/http does
	}
	lengthIsKnown := contentLength >= 0
	x.chunked = !lengthIsKnown && responseHasBody(x.Method, status)
	if x.conn.lane.draining.Load() {
		x.closeAfterReply = true
	}

	output := appendStatusLine(x.output, status)
	output = x.Reply.appendTo(output)
	if x.Reply.Values("Date") == nil {
		output = append(output, x.date.line(now)...)
	}
	if len(trailerNames) > 0 {
		output = appendField(output, "Trailer", strings.Join(trailerNames, ", "))
	}
	if x.chunked {
		output = append(output, "Transfer-Encoding: chunked\r\n"...)
	} else if lengthIsKnown && statusAllowsBody(status) {
		output = appendContentLength(output, contentLength)
	}
	if x.closeAfterReply {
		output = append(output, "Connection: close\r\n"...)
	}
	output = append(output, "\r\n"...)
	x.output = output
}

// writeInformational passes on a 1xx response.
func (x *Exchange) writeInformational(response *Response) {
	x.output = appendStatusLine(x.output, response.Status)
	for name, value := range response.Header.EndToEnd() {
		x.output = appendField(x.output, name, value)
	}
	x.output = append(x.output, "\r\n"...)
}

func (x *Exchange) writeBody(p []byte) {
	if len(p) == 0 {
		return // an empty chunk would end the body
	}
	if !x.chunked {
		x.output = append(x.output, p...)
		return
	}
	x.output = strconv.AppendInt(x.output, int64(len(p)), 16)
	x.output = append(x.output, "\r\n"...)
	x.output = append(x.output, p...)
	x.output = append(x.output, "\r\n"...)
}

func (x *Exchange) writeLastChunk(trailer http.Header) {
	x.output = append(x.output, "0\r\n"...)
	for _, name := range slices.Sorted(maps.Keys(trailer)) {
		for _, value := range trailer[name] {
			x.output = appendField(x.output, name, trimBlanks(value))
		}
	}
	x.output = append(x.output, "\r\n"...)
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
