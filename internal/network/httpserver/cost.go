package httpserver

import (
	"net/http"

	"github.com/noren/noren/internal/network/admission"
)

// The memory that net/http holds on a caller's behalf, beyond the connection itself.
const (
	http2Bytes   = 128 << 10 // a connection's frame buffers and header tables, and a head that is being received
	requestBytes = 16 << 10  // a request without its head
	fieldBytes   = 128       // a header field's entry in a map

	// readBufferBytes is how much net/http reads at once. The connection's own cost covers it.
	readBufferBytes = 4 << 10
)

// HeadBytesHeld returns the memory that r's head takes once it is parsed.
func HeadBytesHeld(r *http.Request) int {
	size := 2*len(r.RequestURI) + len(r.Host) // the target is held both as sent and as a parsed URL
	for name, lines := range r.Header {
		for _, line := range lines {
			size += len(name) + len(line) + fieldBytes
		}
	}
	return size
}

// requestCost returns what net/http holds while r is served.
func requestCost(r *http.Request) admission.Cost {
	cost := admission.Cost{Bytes: requestBytes + int64(HeadBytesHeld(r))}
	if r.ProtoMajor == 2 { // the caller may fill the stream's window before anyone reads
		if r.ContentLength < 0 {
			cost.Bytes += streamWindow
		} else {
			cost.Bytes += min(r.ContentLength, streamWindow)
		}
	}
	return cost
}
