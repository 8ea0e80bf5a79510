package httpserver

import "bytes"

// preface is how a caller begins that knows beforehand that the server speaks HTTP/2.
const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// shortestRequest is as many bytes as net/http waits for, to tell a request from the preface.
const shortestRequest = len("G / HTTP/1.1\n\n")

// An opening is the first bytes of a connection without TLS.
type opening struct {
	isWatched bool // if not, it stays empty
	text      [len(preface)]byte
	size      int
}

func (o *opening) add(p []byte) {
	if o.isWatched {
		o.size += copy(o.text[o.size:], p)
	}
}

func (o *opening) isPreface() bool { return string(o.text[:o.size]) == preface }

// isTooShort reports whether a line has ended that no further bytes can make a request line.
func (o *opening) isTooShort() bool {
	firstLine, _, hasEnded := bytes.Cut(o.text[:o.size], []byte("\n"))
	return o.size < shortestRequest && hasEnded && len(firstLine) < len("G / HTTP/1.1")
}
