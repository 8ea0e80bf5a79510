// Package spool keeps a log whose reader stalls from stalling traffic.
package spool

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	spoolBytes = 8 << 20
	closeGrace = 2 * time.Second

	// writePause gathers lines, so that a busy log costs one system call for many.
	writePause = 5 * time.Millisecond
)

// A Writer takes lines, and never blocks or fails: a goroutine
// does the writing, and lines that find 8 MiB waiting before them are dropped.
type Writer struct {
	onLoss func(lines int, cause error)
	done   chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	waiting []byte
	dropped int
	outs    []io.WriteCloser // the last is current; the others are yet to be closed
	closed  bool
}

// New returns a writer into out. It calls onLoss once it can say how many
// lines were lost; cause is nil if out was merely too slow.
func New(out io.WriteCloser, onLoss func(lines int, cause error)) *Writer {
	s := &Writer{onLoss: onLoss, done: make(chan struct{}), outs: []io.WriteCloser{out}}
	s.changed.L = &s.mu
	go s.drain()
	return s
}

// Write queues one line.
func (s *Writer) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting)+len(line) > spoolBytes {
		s.dropped++
	} else {
		s.waiting = append(s.waiting, line...)
		s.changed.Signal()
	}
	return len(line), nil
}

// Redirect sends further lines to out, and closes the writer before it.
func (s *Writer) Redirect(out io.WriteCloser) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outs = append(s.outs, out)
	s.changed.Signal()
}

// Close writes what is waiting, unless the writer stalls for two seconds.
func (s *Writer) Close() {
	s.mu.Lock()
	s.closed = true
	s.changed.Signal()
	s.mu.Unlock()
	select {
	case <-s.done:
	case <-time.After(closeGrace):
	}
}

func (s *Writer) drain() {
	defer close(s.done)
	var lines []byte
	for {
		s.mu.Lock()
		for len(s.waiting) == 0 && len(s.outs) == 1 && !s.closed {
			s.changed.Wait()
		}
		lines, s.waiting = s.waiting, lines[:0]
		retired, out := s.outs[:len(s.outs)-1], s.outs[len(s.outs)-1]
		lost, closed := s.dropped, s.closed
		s.outs, s.dropped = s.outs[len(retired):], 0
		s.mu.Unlock()

		var err error
		if len(lines) > 0 {
			var written int
			written, err = out.Write(lines)
			lost += bytes.Count(lines[written:], []byte("\n"))
		}
		if lost > 0 {
			s.onLoss(lost, err)
		}
		for _, old := range retired {
			_ = old.Close()
		}
		if closed {
			_ = out.Close()
			return
		}
		time.Sleep(writePause)
	}
}

// Quiet returns a writer into w that tells nobody of losses, and leaves w open.
func Quiet(w io.Writer) *Writer { return New(LeftOpen(w), func(int, error) {}) }

// LeftOpen returns w for a [Writer] that is not to close it.
func LeftOpen(w io.Writer) io.WriteCloser { return leftOpen{w} }

type leftOpen struct{ io.Writer }

func (leftOpen) Close() error { return nil }
