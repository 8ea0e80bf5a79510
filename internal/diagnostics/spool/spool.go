// Package spool buffers the lines of a log, so that a slow reader cannot stall traffic.
package spool

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	maxWaitingBytes = 8 << 20
	closeTimeout    = 2 * time.Second

	// writePause gathers lines, so that a busy log costs one system call for many.
	writePause = 5 * time.Millisecond
)

// A Writer takes lines, and never blocks or fails. A goroutine does the writing,
// and a line is dropped if 8 MiB are already waiting.
type Writer struct {
	onLoss func(lines int, cause error)
	done   chan struct{}

	mu       sync.Mutex
	changed  sync.Cond
	waiting  []byte
	dropped  int
	out      io.WriteCloser
	replaced []io.WriteCloser // earlier outputs that are yet to be closed
	closed   bool
}

// New returns a writer into out. It calls onLoss once it can say how many
// lines were lost; cause is nil if out was merely too slow.
func New(out io.WriteCloser, onLoss func(lines int, cause error)) *Writer {
	s := &Writer{onLoss: onLoss, done: make(chan struct{}), out: out}
	s.changed.L = &s.mu
	go s.run()
	return s
}

// Write queues one line.
func (s *Writer) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting)+len(line) > maxWaitingBytes {
		s.dropped++
	} else {
		s.waiting = append(s.waiting, line...)
		s.changed.Signal()
	}
	return len(line), nil
}

// Redirect sends further lines to out, and closes the previous output.
func (s *Writer) Redirect(out io.WriteCloser) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaced = append(s.replaced, s.out)
	s.out = out
	s.changed.Signal()
}

// Close writes what is waiting, unless the output stalls for two seconds.
func (s *Writer) Close() {
	s.mu.Lock()
	s.closed = true
	s.changed.Signal()
	s.mu.Unlock()
	select {
	case <-s.done:
	case <-time.After(closeTimeout):
	}
}

// A batch is the work that has gathered since the goroutine last looked.
type batch struct {
	lines    []byte
	dropped  int
	out      io.WriteCloser
	replaced []io.WriteCloser
	isLast   bool
}

// run is the goroutine that does the writing.
func (s *Writer) run() {
	defer close(s.done)
	var spare []byte
	for {
		b := s.nextBatch(spare)
		s.writeBatch(b)
		for _, old := range b.replaced {
			_ = old.Close()
		}
		if b.isLast {
			_ = b.out.Close()
			return
		}
		spare = b.lines
		time.Sleep(writePause)
	}
}

// nextBatch waits for work and takes all of it. Further lines gather in spare.
func (s *Writer) nextBatch(spare []byte) batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.waiting) == 0 && len(s.replaced) == 0 && !s.closed {
		s.changed.Wait()
	}
	b := batch{lines: s.waiting, dropped: s.dropped, out: s.out, replaced: s.replaced, isLast: s.closed}
	s.waiting = spare[:0]
	s.dropped = 0
	s.replaced = nil
	return b
}

func (s *Writer) writeBatch(b batch) {
	lost := b.dropped
	var err error
	if len(b.lines) > 0 {
		var written int
		written, err = b.out.Write(b.lines)
		lost += bytes.Count(b.lines[written:], []byte("\n"))
	}
	if lost > 0 {
		s.onLoss(lost, err)
	}
}

// Quiet returns a writer into w that does not report lost lines, and leaves w open.
func Quiet(w io.Writer) *Writer { return New(NopCloser(w), func(int, error) {}) }

// NopCloser wraps w so that a [Writer] does not close it.
func NopCloser(w io.Writer) io.WriteCloser { return leftOpen{w} }

type leftOpen struct{ io.Writer }

func (leftOpen) Close() error { return nil }
