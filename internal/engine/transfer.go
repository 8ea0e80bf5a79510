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
	charges    *Charges     // nil unless it is attached
}

// IsCharged reports whether any limit counts the bytes.
func (t *Transfer) IsCharged() bool { return t.charges != nil }

// Bytes returns how many have passed.
func (t *Transfer) Bytes() int64 { return t.bytes.Load() }

// Add counts bytes that have passed. It waits for the store if a charge is due.
func (t *Transfer) Add(n int) {
	total := t.bytes.Add(int64(n))
	if !t.IsCharged() || total < t.nextCharge.Load() {
		return
	}
	if !t.lockCharges() {
		return
	}
	if total < t.nextCharge.Load() { // the other direction has just charged them
		t.charges.mu.Unlock()
		return
	}
	t.charges.chargeBytesAndUnlock()
}

// OpenSocket says that the bytes are now those of a socket. It is closed once an
// enforced limit is used up. Until [Transfer.CloseSocket] its bytes are charged
// even if the charges are finished, so they must not be reused before then.
func (t *Transfer) OpenSocket(socket io.Closer) {
	if !t.lockCharges() {
		return
	}
	defer t.charges.mu.Unlock()
	bandwidth := &t.charges.bandwidth
	bandwidth.socket = socket
	t.nextCharge.Store(t.Bytes() + bandwidth.step())
}

// CloseSocket says that the socket has been closed.
func (t *Transfer) CloseSocket() {
	if !t.lockCharges() {
		return
	}
	cs := t.charges
	defer cs.mu.Unlock()
	cs.bandwidth.socket = nil
	if cs.bandwidth.onlySocketLeft {
		cs.chargeBytes()
		cs.stop()
	}
}

// lockCharges locks the charges, if t is still attached to them.
func (t *Transfer) lockCharges() bool {
	if t.charges == nil {
		return false
	}
	t.charges.mu.Lock()
	if t.charges.bandwidth.transfer != t {
		t.charges.mu.Unlock()
		return false
	}
	return true
}
