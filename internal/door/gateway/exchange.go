package gateway

import (
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/request"
)

// An exchange is one request on its way through the gateway, in either lane.
type exchange struct {
	*door.Visit
	*generation
	gateway *Gateway
	tally   tally

	upstream *upstream
	path     string // as the upstream is to see it
	sentAt   time.Time
}

func (x *exchange) decided(byFastLane bool) {
	x.HintAtProxy("trusted_proxies")
	if x.Traffic != nil {
		x.Traffic.Carried(byFastLane)
	}
}

// chooseUpstream reports whether the request is to be forwarded. If not, the
// verdict has its answer.
func (x *exchange) chooseUpstream() bool {
	v := &x.Verdict
	v.RefuseEcho()
	if v.Status != 0 {
		return false
	}
	var ok bool
	if x.upstream = x.upstreams[v.Subject.Route]; x.upstream == nil {
		v.Answer(http.StatusNotFound, "No route takes this request.")
	} else if x.path, ok = request.Rebase(v.Subject.Path.Sent, x.upstream.StripPrefix, x.upstream.base); !ok {
		v.Answer(http.StatusBadRequest, request.ClimbsOut)
	}
	return ok
}

// upstreamFailed gives the verdict the answer to a request that got no response.
func (x *exchange) upstreamFailed(err error) {
	v, log, upstream := &x.Verdict, x.gateway.Log, "The upstream "+x.upstream.origin
	switch op, _ := errors.AsType[*net.OpError](err); {
	case errors.Is(err, fastlane.ErrTimeout):
		log.Trouble(upstream + " did not answer within " + x.UpstreamTimeout.String() + ".")
		v.Answer(http.StatusGatewayTimeout, "The upstream did not answer in time.")
	case op != nil && op.Op == "dial":
		log.Trouble(upstream + " cannot be reached: " + rootCause(err).Error() + ".")
		v.Answer(http.StatusBadGateway, "The upstream cannot be reached.")
	default:
		log.Trouble(upstream+" gave no usable answer.", diagnostics.Cause(err.Error()))
		v.Answer(http.StatusBadGateway, "The upstream gave no usable answer.")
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

func (x *exchange) record(status int, bytes int64) {
	x.updateOutcome()
	x.Record(status, bytes)
}
