package middleware

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/network/budget"
)

// memory is the budget of all middleware in the process.
var memory = sync.OnceValue(func() *budget.Budget { return budget.New(budget.ProcessBytes()) })

// processMemory is that budget, for the bodies that rules read.
type processMemory struct{}

func (processMemory) Hold(bytes int64) bool { return memory().TryTake(bytes) }

func (processMemory) Release(bytes int64) { memory().Release(bytes) }

// A readAhead holds the body of a queued request, because HTTP/1 notices a hang-up
// only behind the body.
type readAhead struct {
	body  io.Reader // nil if it has not been read
	taken int64     // from the budget
}

// read leaves the body in the caller's socket if the budget has no bytes to spare.
func (a *readAhead) read(r *http.Request) {
	if r.ProtoMajor != 1 || r.ContentLength <= 0 || r.ContentLength > door.MaxReadAheadBytes {
		return
	}
	if r.ContentLength > door.SmallBodyBytes {
		if !memory().TryTakeSpare(r.ContentLength) {
			return
		}
		a.taken = r.ContentLength
	}
	// Outer middleware may have replaced the body with a longer one, or one that fails.
	buffer := bytes.NewBuffer(make([]byte, 0, r.ContentLength+1+bytes.MinRead))
	_, err := buffer.ReadFrom(io.LimitReader(r.Body, r.ContentLength+1))
	rest := io.Reader(r.Body)
	if err != nil {
		rest = failedBody{err: err}
	}
	a.body = io.MultiReader(buffer, rest)
}

func (a *readAhead) release() {
	if a.taken > 0 {
		memory().ReleaseSpare(a.taken)
	}
}

type failedBody struct{ err error }

func (b failedBody) Read([]byte) (int, error) { return 0, b.err }
