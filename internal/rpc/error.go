package rpc

import (
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"strconv"
	"time"

	"github.com/noren/noren/internal/header"
)

// The fields of an error in gRPC and gRPC-Web.
const (
	statusField   = "Grpc-Status"
	messageField  = "Grpc-Message"
	detailsField  = "Grpc-Status-Details-Bin"
	pushbackField = "Grpc-Retry-Pushback-Ms"

	// ExposedFields lists them for Access-Control-Expose-Headers.
	ExposedFields = statusField + ", " + messageField + ", " + detailsField + ", " + pushbackField
)

// scratchBytes is enough for the fields of a usual error to be built on the stack.
const scratchBytes = 512

const hexDigits = "0123456789ABCDEF"

// An Error is the failure of a call that has had no response yet.
type Error struct {
	Code    Code
	Message []byte

	RetryAfter time.Duration // 0 if no time is known
	NoRetry    bool          // a client's retry policy is to give up, whatever RetryAfter says
}

// StatusOfError returns the HTTP status to send with an error that stands for status.
func (c Call) StatusOfError(status int) int {
	if c.Protocol.IsFramed() {
		return http.StatusOK
	}
	return status
}

// AddFields adds the response headers that e needs. In gRPC and gRPC-Web they are the
// whole response. They must end the stream, so a handler must not flush them.
func (c Call) AddFields(f *header.Fields, e *Error) {
	if c.Protocol == ConnectUnary {
		f.Add("Content-Type", "application/json")
		return
	}
	f.Add("Content-Type", c.mediaType)
	if !c.Protocol.HasStatusFields() {
		return
	}

	var text, message [scratchBytes]byte
	f.AddInt(statusField, int64(e.Code))
	f.AddBytes(messageField, appendPercentEncoded(text[:0], e.Message))
	if e.RetryAfter > 0 {
		f.AddBytes(detailsField, base64.RawStdEncoding.AppendEncode(text[:0], appendStatus(message[:0], e)))
	}
	switch {
	case e.NoRetry:
		f.AddInt(pushbackField, -1)
	case e.RetryAfter > 0:
		f.AddInt(pushbackField, (e.RetryAfter + time.Millisecond - 1).Milliseconds())
	}
}

// SetTrailers fails a gRPC call whose response has begun. header is the [http.ResponseWriter]'s.
func SetTrailers(header http.Header, code Code, message string) {
	header.Set(http.TrailerPrefix+statusField, strconv.Itoa(int(code)))
	header.Set(http.TrailerPrefix+messageField, string(appendPercentEncoded(nil, []byte(message))))
}

// AppendBody adds the body that goes with [Call.AddFields].
func (c Call) AppendBody(dst []byte, e *Error) []byte {
	switch c.Protocol {
	case ConnectUnary:
		return appendJSON(dst, e)
	case ConnectStream:
		dst = append(dst, connectEndFlag, 0, 0, 0, 0)
		start := len(dst)
		dst = append(dst, `{"error":`...)
		dst = appendJSON(dst, e)
		dst = append(dst, '}')
		binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
		return dst
	default:
		return dst
	}
}

// appendJSON adds a Connect error. It is written by hand so that a refusal allocates nothing.
func appendJSON(dst []byte, e *Error) []byte {
	dst = append(dst, `{"code":"`...)
	dst = append(dst, codes[e.Code].name...)
	dst = append(dst, `","message":"`...)
	dst = appendJSONEscaped(dst, e.Message)
	dst = append(dst, '"')
	if e.RetryAfter > 0 {
		var info [maxRetryInfoBytes]byte
		dst = append(dst, `,"details":[{"type":"`+retryInfoType+`","value":"`...)
		dst = base64.RawStdEncoding.AppendEncode(dst, appendRetryInfo(info[:0], e.RetryAfter))
		dst = append(dst, `"}]`...)
	}
	return append(dst, '}')
}

func appendJSONEscaped(dst, text []byte) []byte {
	for _, c := range text {
		if c < ' ' || c == '"' || c == '\\' {
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&0xf])
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

func appendPercentEncoded(dst, text []byte) []byte {
	for _, c := range text {
		if c < ' ' || c > '~' || c == '%' {
			dst = append(dst, '%', hexDigits[c>>4], hexDigits[c&0xf])
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}
