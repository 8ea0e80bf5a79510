package gateway

import (
	"context"
	"time"

	"github.com/noren/noren/internal/upstream"
)

// A detachedContext lets a request go on for a while after the caller has hung up: the work
// is done all the same, and must be charged or counted against the backend's capacity.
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

// chooseLifetime keeps a hang-up from cancelling a request whose cost is in its response, or
// that holds a slot. gRPC and its kin are the exception, since their servers heed a cancellation.
// Any caller can claim their content type, so it counts only if the upstream speaks HTTP/2.
func (x *exchange) chooseLifetime(l lane) {
	out := &x.forwarded
	needsCost := x.visit.Needs().Cost
	if !needsCost && !x.visit.HoldsSlot() {
		return
	}
	out.Lifetime = func() context.Context {
		isRPC := out.Protocol >= upstream.HTTP2IfOffered && out.UsesHTTP2
		if isRPC && !needsCost {
			return l.Context()
		}
		if x.detached == nil {
			x.detached = detach(l.Context(), x.conn.Context(), x.route.Timeout)
		}
		return x.detached.ctx
	}
	if needsCost {
		out.Lifetime() // settling needs it, however soon the response comes
	}
}

// reattach makes a hang-up cancel the request again.
func (x *exchange) reattach() {
	if x.detached == nil {
		x.forwarded.Lifetime = nil
	} else {
		x.detached.reattach()
	}
}

func (x *exchange) endLifetime() {
	if x.detached != nil {
		x.detached.release()
	}
}
