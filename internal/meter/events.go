package meter

import (
	"bytes"

	"github.com/noren/noren/internal/jsonscan"
)

// An eventStream passes the data of server-sent events on to a scanner, each event as
// a document of its own.
type eventStream struct {
	scanner *jsonscan.Scanner

	matched     int  // how many bytes of dataPrefix the current line has begun with
	isOtherLine bool // the current line is a comment, or a field other than data
	afterCR     bool // the last byte was a carriage return
}

const dataPrefix = "data:"

func (e *eventStream) Write(p []byte) (int, error) {
	rest := p
	for len(rest) > 0 {
		n := e.consume(rest)
		rest = rest[n:]
	}
	return len(p), nil
}

// consume handles at least the first byte of p, and returns how many it has handled.
func (e *eventStream) consume(p []byte) int {
	c := p[0]
	endsCRLF := c == '\n' && e.afterCR
	e.afterCR = c == '\r'
	switch {
	case endsCRLF:
		// The line has already ended at the carriage return.
	case c == '\n' || c == '\r':
		e.endLine()
	case e.isOtherLine:
		return lineLength(p)
	case e.matched == len(dataPrefix):
		n := lineLength(p)
		_, _ = e.scanner.Write(p[:n])
		return n
	case c == dataPrefix[e.matched]:
		e.matched++
	case e.matched == 0 && isByteOfBOM(c):
		// A byte order mark may open the stream.
	default:
		e.isOtherLine = true
	}
	return 1
}

func (e *eventStream) endLine() {
	isEmpty := e.matched == 0 && !e.isOtherLine
	if isEmpty {
		e.scanner.Restart() // an empty line ends the event
	} else {
		_, _ = e.scanner.Write([]byte{' '}) // the data goes on in the next line
	}
	e.matched = 0
	e.isOtherLine = false
}

// lineLength returns how many bytes of p come before any line break.
func lineLength(p []byte) int {
	if end := bytes.IndexAny(p, "\r\n"); end >= 0 {
		return end
	}
	return len(p)
}

func isByteOfBOM(c byte) bool { return c == 0xef || c == 0xbb || c == 0xbf }
