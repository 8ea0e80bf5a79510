package gateway

import (
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/network/admission"
)

// An exchange is one request on its way through the gateway, in either lane.
type exchange struct {
	gateway    *Gateway
	generation *generation
	visit      *door.Visit
	progress   door.Progress

	buffer body.Buffer // for the request's body, if a rule reads it

	conn *admission.Conn // the caller's
	held admission.Cost  // on conn, for forwarding

	upstream *upstream
	path     string // as the upstream is to see it
	sentAt   time.Time
	detached *detachedContext // set if the cost is in the response
	metered  meteredBody
}

// chooseUpstream returns an answer if the request cannot be forwarded.
func (x *exchange) chooseUpstream() door.Answer {
	x.upstream = x.generation.upstreams[x.visit.Subject.Route]
	var configured Upstream
	if x.upstream != nil {
		configured = x.upstream.Upstream
	}
	path, refusal := configured.PathFor(&x.visit.Subject)
	x.path = path
	return refusal
}

// upstreamFailed returns the answer to a request that got no response.
func (x *exchange) upstreamFailed(err error) door.Answer {
	log := x.gateway.Log
	upstream := "The upstream " + x.upstream.origin
	netErr, isNetErr := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, fastlane.ErrTimeout):
		log.WarnThrottled(upstream + " did not answer within " + x.generation.UpstreamTimeout.String() + ".")
		return door.Problem(http.StatusGatewayTimeout, "The upstream did not answer in time.")
	case isNetErr && netErr.Op == "dial":
		log.WarnThrottled(upstream + " cannot be reached: " + rootCause(err).Error() + ".")
		return door.Problem(http.StatusBadGateway, "The upstream cannot be reached.")
	default:
		log.WarnThrottled(upstream+" gave no usable answer.", diagnostics.Cause(err.Error()))
		return door.Problem(http.StatusBadGateway, "The upstream gave no usable answer.")
	}
}

const brokeOff = "An upstream's response broke off."

func rootCause(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New(dns.Err)
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
