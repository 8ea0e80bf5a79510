package upstream

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/network/http1"
)

const (
	// continueTimeout is how long a body waits for an upstream that ignores Expect.
	continueTimeout = time.Second

	// lastWriteTimeout is how long a connection waits for a write that its response has overtaken.
	lastWriteTimeout = 50 * time.Millisecond
)

// A sender writes a request's head and stream on a goroutine of its own, so that the
// response can be read meanwhile. A nil one stands for a request without a stream.
type sender struct {
	*watchedStream
	to net.Conn // nil over HTTP/2, where net/http does the writing

	goAhead chan bool     // says whether a body that awaits 100 Continue is wanted
	done    chan struct{} // closed once nothing more is written
	sentAll bool          // valid once done
}

func startSender(c *conn, stream *Stream, timeout time.Duration) *sender {
	socket := c.socket
	abort := func() { _ = socket.Close() }
	s := &sender{watchedStream: watchStream(stream, timeout, abort), to: c.stream, goAhead: make(chan bool, 1), done: make(chan struct{})}
	head := bytes.Clone(c.request) // the connection may be closed and forgotten before this is written
	go func() {
		defer close(s.done)
		s.sentAll = s.send(head)
		if s.sourceFailed() {
			abort() // or the upstream would wait for the rest
		}
	}()
	return s
}

// send ignores a failure to write, because reading then gives a response or a better error.
func (s *sender) send(head []byte) (sentAll bool) {
	if _, err := s.to.Write(head); err != nil || !s.awaitContinue() {
		return false
	}
	buffer := http1.NewCopyBuffer()
	defer buffer.Release()
	var chunks []byte
	for {
		n, readErr := s.Read(buffer[:])
		ended := errors.Is(readErr, io.EOF)
		piece := buffer[:n]
		if s.stream.Length == http1.UnknownLength {
			chunks = http1.AppendChunk(chunks[:0], piece)
			if ended {
				chunks = http1.AppendLastChunk(chunks, s.stream.Trailer)
			}
			piece = chunks
		}
		if len(piece) > 0 {
			if _, err := s.to.Write(piece); err != nil {
				return false
			}
		}
		if readErr != nil {
			return ended
		}
	}
}

func (s *sender) awaitContinue() (isWanted bool) {
	if !s.stream.AwaitsContinue {
		return true
	}
	select {
	case isWanted = <-s.goAhead:
		return isWanted
	case <-time.After(continueTimeout):
		return true
	}
}

func (s *sender) signal(isWanted bool) {
	select {
	case s.goAhead <- isWanted:
	default:
	}
}

// noteStatus is for a 1xx response.
func (s *sender) noteStatus(status int) {
	if s != nil && status == http.StatusContinue {
		s.signal(true)
	}
}

// responded is for the final response's head. It reports whether that was in time. An
// upstream that keeps the connection open still expects the body that was announced.
func (s *sender) responded(closesConnection bool) (inTime bool) {
	if s == nil {
		return true
	}
	s.signal(!closesConnection)
	return s.watchdog.stop()
}

// stop is for a request that gets no response. It reports false if the time was up.
func (s *sender) stop() (inTime bool) { return s.responded(true) }

// sourceFailed reports whether the stream itself has broken off, which is no fault of the replica's.
func (s *sender) sourceFailed() bool { return s != nil && s.failed.Load() }

// hasSentAll reports whether the connection has carried the whole request.
func (s *sender) hasSentAll() bool {
	if s == nil {
		return true
	}
	if !s.ended.Load() {
		return false
	}
	select {
	case <-s.done:
		return s.sentAll
	case <-time.After(lastWriteTimeout):
		return false
	}
}

// A watchedStream times the upstream between the reads of a stream.
type watchedStream struct {
	stream   *Stream
	watchdog watchdog
	read     int64

	ended, failed atomic.Bool
}

func watchStream(stream *Stream, timeout time.Duration, onTimeout func()) *watchedStream {
	w := &watchedStream{stream: stream}
	w.watchdog.start(timeout, onTimeout)
	return w
}

func (w *watchedStream) Read(p []byte) (int, error) {
	w.watchdog.pause()
	defer w.watchdog.resume()
	n, err := w.stream.Read(p)
	w.read += int64(n)
	switch {
	case errors.Is(err, io.EOF), w.read == w.stream.Length:
		w.ended.Store(true)
	case err != nil:
		w.failed.Store(true)
	}
	return n, err
}
