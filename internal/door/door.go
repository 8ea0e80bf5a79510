// Package door takes every request through one life cycle: decide, wait, take a slot,
// forward or answer, settle, record. A front door, such as the gateway, supplies the
// [Steps] that are its own. The package also renders noren's answers and headers in HTTP.
package door

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/noren/noren/internal/capacity"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/request"
)

// The bounds on reading a body while its request waits in a queue.
const (
	SmallBodyBytes    = 4 << 10 // read whatever the budget says
	MaxReadAheadBytes = 1 << 20
)

// A Door is what one front door keeps across requests and reloads.
type Door struct {
	Log *diagnostics.Log

	// ProxySetting, if set, names the setting that lists trusted proxies. The door
	// then warns, once, of a peer that looks like a proxy and is not listed.
	ProxySetting string

	// AssignsRequestIDs gives an id to each request that has none, and tells the caller
	// its request's id. Without it, an id that a request comes with is only logged.
	AssignsRequestIDs bool

	warnedOfProxy atomic.Bool
}

// Settings are what a reload replaces.
type Settings struct {
	Engine    *engine.Engine
	AccessLog io.Writer // may be nil
	Observer  Observer  // may be nil

	// Limiters are for the capacities of the rules. Without any, no request needs a slot.
	Limiters capacity.Limiters
}

// An Observer is told how requests fare. It must not block.
type Observer interface {
	Decided(ev *engine.Evaluation)
	Finished(ev *engine.Evaluation, status int)
}

// An Arrival is a request as its front door hands it over.
type Arrival struct {
	Request  request.Request
	Steps    Steps
	Progress *Progress

	// AvoidsServerErrors turns a refusal's 5xx into 429, for a proxy that would take it
	// for a failure to decide.
	AvoidsServerErrors bool

	// Refusal, if set, is the answer to a request that the front door will not
	// show to the limits.
	Refusal Answer

	// IsQuestion means that the answer goes to another proxy, which takes a 200 for a
	// pass. So even an error of gRPC keeps its HTTP status.
	IsQuestion bool
}

// Steps are the parts of a request's life in which front doors differ. [Door.Serve]
// calls them in the right order.
type Steps interface {
	// OnQueued is called once if the request must wait. It returns a context that
	// ends when the caller hangs up, and may read the body ahead in order to notice that.
	OnQueued() context.Context

	// CallerLeft reports whether the caller has hung up already.
	CallerLeft() bool

	// OnCallerLeft ends a request whose caller has left. A front door that cannot end one
	// without a response returns an answer.
	OnCallerLeft() Answer

	// Forward hands the request to the API and relays the response, of which it
	// tells [Visit.ReleaseSlot] and [Visit.Responded]. If it has no response to relay, it returns an answer.
	Forward() Answer

	// WriteAnswer sends status, [Visit.Headers] and [Visit.Body] to the caller.
	WriteAnswer(status int)

	// End is the last step, also after a panic. It returns the status that the
	// caller was sent, and the size of the body.
	End() (status int, bytes int64)
}

// Progress is what becomes known of a request while it is forwarded. Other
// goroutines may add to it, even after the request has ended, so it belongs to the
// front door and not to the reused [Visit].
type Progress struct {
	Reached  atomic.Bool // the API may have received the request
	Transfer engine.Transfer

	// ReportedCost is set if the API's handler has said what the request cost.
	ReportedCost atomic.Pointer[int64]
}

// Serve takes one request through its life. It overwrites v, which the steps use to
// learn about the request. ctx bounds the decision.
func (d *Door) Serve(ctx context.Context, settings *Settings, v *Visit, arrival *Arrival) {
	v.begin(d, settings, arrival)
	v.chooseID(arrival.Request.Header)
	v.decide(ctx, arrival)
	defer v.end()

	v.findCapacity()
	if v.Slot.Capacity == nil {
		v.reportDecision()
		v.waitTurn()
	} else {
		v.waitTurn()
		v.acquireSlot()
		v.reportDecision() // only now is it known whether the request is shed
	}
	if !v.callerLeft && !v.answer.IsSet() {
		v.forward()
	}
	if v.callerLeft {
		v.answer = v.steps.OnCallerLeft()
	}
	if v.answer.IsSet() {
		v.settleByAnswer()
		v.steps.WriteAnswer(v.addressAnswer(arrival))
	}
}
