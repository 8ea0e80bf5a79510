package gateway

import (
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/http1"
	"github.com/noren/noren/internal/upstream"
)

// An exchange is one request on its way through the gateway, in either lane.
type exchange struct {
	gateway    *Gateway
	generation *generation
	*scratch
	progress door.Progress

	buffer body.Buffer // for the request's body, if a rule reads it

	conn *admission.Conn // the caller's
	held admission.Cost  // on conn, for forwarding

	route    *route
	detached *detachedContext // set once a hang-up no longer cancels the request
	metered  meteredBody
}

// scratch is the memory that one request after another uses. No other goroutine holds it
// after a request's end.
type scratch struct {
	visit      door.Visit
	forwarded  upstream.Exchange
	ownHeaders header.Fields
	stall      stallGuard
}

// A lane is how an exchange reads its caller's request, and writes the response.
type lane interface {
	upstream.Caller

	// describe fills in the request's method, its headers, its body and the protocol that
	// it needs. It returns the memory that forwarding it takes beyond the usual.
	describe(r *upstream.Request) (extraBytes int)

	// relay sends the response to the caller, with a body that reads from it. It returns
	// why that broke off.
	relay(response *upstream.Response, body io.Reader, now time.Time) error

	// answerFailure returns the answer to a request that got no response through a fault
	// of the caller's, if that is so.
	answerFailure() (answer door.Answer, isCallersFault bool)

	isSecure() bool
}

// forward is the step [door.Steps.Forward] of both lanes.
func (x *exchange) forward(l lane) door.Answer {
	out := &x.forwarded
	out.Reset()
	if refusal := x.chooseRoute(); refusal.IsSet() {
		return refusal
	}
	extraBytes := l.describe(&out.Request)
	x.writeOwnHeaders(&x.ownHeaders, l.isSecure())
	out.Header.Lines = x.ownHeaders.Lines()
	if !x.holdRoom(extraBytes) {
		return door.Unavailable(admission.NoRoomMessage)
	}
	defer x.releaseRoom()
	x.chooseLifetime(l)
	defer x.endLifetime()

	sentAt := x.visit.Now()
	err := x.route.group.Forward(out, l, sentAt)
	x.noteAttempts()
	if err != nil {
		if answer, isCallersFault := l.answerFailure(); isCallersFault {
			return answer
		}
		return x.upstreamFailed(err)
	}
	defer out.Response.Close()
	heldSlot := x.visit.HoldsSlot()
	x.visit.ReleaseSlot(out.Response.Status)
	if heldSlot && !x.visit.Needs().Cost {
		x.reattach()
		if l.CallerLeft() {
			answer, _ := l.answerFailure()
			return answer
		}
	}
	x.relay(l, sentAt)
	return door.Answer{}
}

// chooseRoute sets where the request goes. It returns an answer if that is nowhere.
func (x *exchange) chooseRoute() door.Answer {
	s := &x.visit.Subject
	x.route = x.generation.routes[s.Route]
	var configured Upstream
	if x.route != nil {
		configured = x.route.Upstream
	}
	path, refusal := configured.PathFor(s)
	if refusal.IsSet() {
		return refusal
	}

	out := &x.forwarded
	out.Path = path
	out.Query = s.Target[len(s.Path.Sent):]
	if query, changed := x.queryWithoutKey(); changed {
		out.Query = "?" + query
	}
	out.Host = x.route.hostFor(s.Host)
	out.Timeout = x.route.Timeout
	return door.Answer{}
}

// noteAttempts accounts for what has been sent. A stream's bytes are counted as they are read.
func (x *exchange) noteAttempts() {
	out := &x.forwarded
	for _, replica := range out.Failed {
		x.generation.Traffic.UpstreamFailed(x.route.name, replica.Address())
	}
	if out.Stream == nil {
		x.buffer.Release()
	}
	if out.Reached {
		x.progress.Reached.Store(true)
		x.progress.Transfer.Add(len(out.Body))
	}
}

func (x *exchange) relay(l lane, sentAt time.Time) {
	now := x.visit.Now()
	response := &x.forwarded.Response
	x.generation.Traffic.UpstreamResponded(x.route.name, x.forwarded.Replica.Address(), now.Sub(sentAt))
	body := x.responded(response)
	if filter := x.visit.UsageFilter(&response.Header); filter != nil {
		body = &filteredBody{ReadCloser: body, filter: filter}
		response.ContentLength = http1.UnknownLength
	}
	defer body.Close()
	if err := l.relay(response, body, now); err != nil && !l.CallerLeft() {
		x.gateway.Log.WarnThrottled("An upstream's response broke off.", diagnostics.Cause(err.Error()))
	}
}

// upstreamFailed returns the answer to a request that got no response.
func (x *exchange) upstreamFailed(err error) door.Answer {
	log := x.gateway.Log
	subject := "The upstream " + upstream.Origin(x.route.URLs[0])
	if replica := x.forwarded.Replica; replica != nil {
		subject = "The upstream " + replica.Origin()
	}
	netErr, isNetErr := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, upstream.ErrTimeout):
		log.WarnThrottled(subject + " did not answer within " + x.route.Timeout.String() + ".")
		return door.Problem(http.StatusGatewayTimeout, "The upstream did not answer in time.")
	case isNetErr && netErr.Op == "dial":
		log.WarnThrottled(subject + " cannot be reached: " + rootCause(err).Error() + ".")
		return door.Problem(http.StatusBadGateway, "The upstream cannot be reached.")
	default:
		log.WarnThrottled(subject+" gave no usable answer.", diagnostics.Cause(err.Error()))
		return door.Problem(http.StatusBadGateway, "The upstream gave no usable answer.")
	}
}

func rootCause(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New(dns.Err)
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
