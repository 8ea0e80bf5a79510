package upstream

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// These errors mean that the connection works, but the upstream has not answered properly.
var (
	ErrTimeout          = errors.New("the upstream did not answer in time")
	errUnexpectedStatus = errors.New("its status is no answer to the request")
)

// An Exchange is one request and its response. It can be reset and used again once the
// response is closed.
type Exchange struct {
	Request
	Response Response

	// Reached is set if a replica may have received the request.
	Reached bool

	// UsesHTTP2 is set once a replica has been picked that is sent the request that way.
	UsesHTTP2 bool

	// Replica is the one that was tried last. It is nil if none could be found.
	Replica *Replica

	// Failed are those that gave no response, through no fault of the caller's.
	Failed []*Replica

	caller   Caller
	deadline time.Time // for the response's head, unless the request has a stream
}

// Reset empties the request, and keeps its memory.
func (x *Exchange) Reset() {
	x.Request = Request{Header: x.Header}
	x.Header.Reset()
	x.Reached = false
	x.UsesHTTP2 = false
	x.Replica = nil
	clear(x.Failed)
	x.Failed = x.Failed[:0]
}

// Forward sends the request to one of the group's replicas. Unless it returns an error,
// x.Response has the final response's head, and must be closed.
//
// A request moves on to another replica only if it cannot have been received.
func (g *Group) Forward(x *Exchange, caller Caller, now time.Time) error {
	x.caller = caller
	x.deadline = now.Add(x.Timeout)
	var failure error
	for {
		replica, hasOthers, err := g.pick(x, now)
		if replica == nil {
			return cmp.Or(failure, err)
		}
		x.Replica = replica
		replica.inFlight.Add(1)
		failure = x.sendTo(replica, now, hasOthers)
		if failure == nil {
			x.Response.replica = replica
			replica.health.noteStatus(x.Response.statusOfServer())
			return nil
		}

		replica.inFlight.Add(-1)
		if x.isCancelled() || x.Response.sender.sourceFailed() {
			replica.health.noteAbandoned(time.Since(now))
			return failure
		}
		replica.health.noteFailure(failure)
		x.Failed = append(x.Failed, replica)
		now = time.Now()
		if x.Reached || !now.Before(x.deadline) {
			return x.timeoutIfLate(failure, now)
		}
	}
}

func (x *Exchange) sendTo(replica *Replica, now time.Time, hasOthers bool) error {
	x.Response.reset()
	dialTimeout := lastDialTimeout
	if hasOthers {
		dialTimeout = firstDialTimeout
	}
	useHTTP2, err := replica.choosesHTTP2(x, dialTimeout)
	x.UsesHTTP2 = useHTTP2
	switch {
	case err != nil:
		return err
	case useHTTP2:
		return x.sendOverHTTP2(replica, dialTimeout)
	default:
		return x.sendOverHTTP1(replica, now, dialTimeout)
	}
}

// timeoutIfLate returns ErrTimeout in place of err if the deadline has passed. A stream
// that has been sent has a watchdog instead.
func (x *Exchange) timeoutIfLate(err error, now time.Time) error {
	if now.Before(x.deadline) || (x.Reached && x.Stream != nil) {
		return err
	}
	return ErrTimeout
}

func (x *Exchange) hostAt(replica *Replica) string { return cmp.Or(x.Host, replica.server.authority) }

// dialContext returns the context for a new connection. A hang-up cancels the dial,
// unless the upstream may already have received the request on an earlier try.
func (x *Exchange) dialContext(timeout time.Duration) (context.Context, context.CancelFunc) {
	timeout = min(timeout, time.Until(x.deadline))
	if x.Reached {
		return context.WithTimeout(x.lifetime(), timeout)
	}
	return context.WithTimeout(x.caller.Context(), timeout)
}

// lifetime returns the context that cancels the request once it has been sent.
func (x *Exchange) lifetime() context.Context {
	if x.Lifetime != nil {
		return x.Lifetime()
	}
	return x.caller.Context()
}

func (x *Exchange) isCancelled() bool {
	if x.Reached && x.Lifetime != nil {
		return x.Lifetime().Err() != nil
	}
	return x.caller.CallerLeft()
}
