package gateway

import (
	"io"
	"sync"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/network/budget"
)

// A readAhead reads a body into memory while its request waits in a queue, because
// HTTP/1 notices a hang-up only behind the body. It stops when the budget has no
// bytes to spare, and the rest then waits in the caller's socket.
type readAhead struct {
	source io.Reader
	length int64 // negative if unknown
	memory *budget.Budget

	mu      sync.Mutex
	changed sync.Cond
	buffer  []byte
	offset  int   // of the first byte that Read has yet to return
	spare   int64 // taken from memory
	filling bool  // the goroutine is running
	stopped bool  // it is to start no further read
}

func startReadAhead(source io.Reader, length int64, memory *budget.Budget) *readAhead {
	a := &readAhead{source: source, length: length, memory: memory, filling: true}
	a.changed.L = &a.mu
	go a.fill()
	return a
}

func (a *readAhead) fill() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for !a.stopped && a.ensureSpace() {
		space := a.buffer[len(a.buffer):cap(a.buffer)]
		a.mu.Unlock()
		n, err := a.source.Read(space)
		a.mu.Lock()
		a.buffer = a.buffer[:len(a.buffer)+n]
		if err != nil {
			break // the source repeats its error to Read
		}
	}
	a.filling = false
	a.changed.Broadcast()
}

// ensureSpace reports whether the buffer has space, or could be given more.
func (a *readAhead) ensureSpace() bool {
	if len(a.buffer) < cap(a.buffer) {
		return true
	}
	if a.buffer == nil {
		a.buffer = make([]byte, 0, door.SmallBodyBytes)
		return true
	}
	size := a.length
	if size < 0 {
		size = 2 * int64(len(a.buffer))
	}
	if size <= int64(len(a.buffer)) || size > door.MaxReadAheadBytes || !a.memory.TryTakeSpare(size-a.spare) {
		return false
	}
	a.spare = size
	a.buffer = append(make([]byte, 0, size), a.buffer...)
	return true
}

// Read returns what has been read ahead, and then goes on with the source.
func (a *readAhead) Read(p []byte) (int, error) {
	a.mu.Lock()
	a.stopped = true
	for a.filling && a.offset == len(a.buffer) {
		a.changed.Wait()
	}
	n := copy(p, a.buffer[a.offset:])
	a.offset += n
	drained := !a.filling && a.offset == len(a.buffer)
	a.mu.Unlock()
	if drained {
		a.close()
	}
	if n > 0 {
		return n, nil
	}
	return a.source.Read(p)
}

// close frees the buffer. It waits for a read of the source that is in progress.
func (a *readAhead) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped = true
	for a.filling {
		a.changed.Wait()
	}
	a.memory.ReleaseSpare(a.spare)
	a.spare = 0
	a.buffer = nil
	a.offset = 0
}
