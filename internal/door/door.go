// Package door is what all front doors do alike: they have a request decided,
// wait out its delay, settle it and record it.
package door

import (
	"io"
	"sync/atomic"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/request"
)

// The bounds on reading a body while its request waits in a queue.
const (
	SmallBodyBytes    = 4 << 10 // read whatever the budget says
	MaxReadAheadBytes = 1 << 20
)

// A Door outlives reloads.
type Door struct {
	Log *diagnostics.Log
	Now request.Clock // that limits are decided on; may be nil

	hinted atomic.Bool
}

// Settings are what a reload replaces.
type Settings struct {
	Engine    *engine.Engine
	AccessLog io.Writer // may be nil
	Observer  Observer  // may be nil
}

// An Observer is told how requests fare. It must not block.
type Observer interface {
	Decided(v *engine.Verdict)
	Finished(v *engine.Verdict, status int)
}

// HintAtProxy warns, once, of a peer that looks like a proxy which is missing
// from the named setting.
func (v *Visit) HintAtProxy(setting string) {
	d, s := v.door, &v.Verdict.Subject
	if !d.hinted.Load() && s.FromUntrustedProxy(&v.Rules().Proxies) && d.hinted.CompareAndSwap(false, true) {
		d.Log.Warn("A forwarding header was ignored, so all callers behind this peer count as one address. If it is your proxy, add it to "+setting+".", "peer", s.Peer)
	}
}
