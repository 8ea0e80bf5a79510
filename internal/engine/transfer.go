package engine

import (
	"io"
	"sync/atomic"
)

// A Transfer counts the bytes of a request's bodies, or of its socket. Once it is
// attached to [Charges], it has them charged as they pass. It is safe for concurrent
// use, even after those charges have been finished and reused.
type Transfer struct {
	bytes      atomic.Int64
	nextCharge atomic.Int64 // the count of bytes at which it is due
	charger    *byteCharger // nil unless it is attached
}

// IsCharged reports whether any limit counts the bytes.
func (t *Transfer) IsCharged() bool { return t.charger != nil }

// Bytes returns how many have passed.
func (t *Transfer) Bytes() int64 { return t.bytes.Load() }

// Add counts bytes that have passed. It waits for the store if a charge is due.
func (t *Transfer) Add(n int) {
	total := t.bytes.Add(int64(n))
	if !t.IsCharged() || total < t.nextCharge.Load() {
		return
	}
	if !t.lock() {
		return
	}
	if total < t.nextCharge.Load() { // the other direction has just charged them
		t.unlock()
		return
	}
	t.charger.chargeAndUnlock()
}

// OpenSocket says that the bytes are now those of a socket. It is closed once an
// enforced limit is used up. Until [Transfer.CloseSocket] its bytes are charged
// even if the charges are finished, so they must not be reused before then.
func (t *Transfer) OpenSocket(socket io.Closer) {
	if !t.lock() {
		return
	}
	defer t.unlock()
	t.charger.socket = socket
	t.nextCharge.Store(t.Bytes() + t.charger.step())
}

// CloseSocket says that the socket has been closed.
func (t *Transfer) CloseSocket() {
	if !t.lock() {
		return
	}
	defer t.unlock()
	t.charger.socket = nil
	if t.charger.requestFinished {
		t.charger.charge()
		t.charger.finish()
	}
}

// lock locks the charger, unless that has finished with t.
func (t *Transfer) lock() bool {
	if t.charger == nil {
		return false
	}
	t.charger.open.mu.Lock()
	if t.charger.transfer != t {
		t.unlock()
		return false
	}
	return true
}

func (t *Transfer) unlock() { t.charger.open.mu.Unlock() }
