package gateway

import (
	"context"
	"time"
)

// A detachedContext lets a request whose cost is in its response go on for a while
// after the caller has hung up: the work is done all the same, and must be charged.
type detachedContext struct {
	ctx    context.Context
	cancel context.CancelFunc
	caller context.Context
	grace  time.Duration

	ignoreCaller, ignoreCutOff func() bool
}

// detach returns a context that ends grace after caller does, or at once when cutOff
// does, as at a stop or an eviction. It must be released.
func detach(caller, cutOff context.Context, grace time.Duration) *detachedContext {
	d := &detachedContext{caller: caller, grace: grace}
	d.ctx, d.cancel = context.WithCancel(context.WithoutCancel(caller))
	d.ignoreCaller = context.AfterFunc(caller, d.cancelAfterGrace)
	d.ignoreCutOff = context.AfterFunc(cutOff, d.cancel)
	return d
}

func (d *detachedContext) cancelAfterGrace() {
	timer := time.AfterFunc(d.grace, d.cancel)
	context.AfterFunc(d.ctx, func() { timer.Stop() })
}

// reattach makes the context end with the caller's, once there is no cost left to wait for.
func (d *detachedContext) reattach() { context.AfterFunc(d.caller, d.cancel) }

func (d *detachedContext) release() {
	d.ignoreCaller()
	d.ignoreCutOff()
	d.cancel()
}
