package door

import (
	"context"
	"io"
	"net/http"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/request"
)

// Responded settles what the status and headers of the API's response decide. The
// status is 0 if it cannot be relied on. It reports whether a cost is yet to come.
func (v *Visit) Responded(status int, header request.Header) (costIsPending bool) {
	if !v.needs.Outcome {
		return false
	}
	v.outcome.Status = status
	v.outcome.Header = header
	if status == http.StatusOK || status == 0 {
		v.response.Begin(header)
		v.isCodeBinding = status == http.StatusOK && v.response.IsFramed()
		v.applyCode()
	}
	v.settleByHeaders()
	if !v.needs.Cost || status == http.StatusSwitchingProtocols {
		return false
	}
	pending := v.Charges.Needs()
	v.costs = newCostReader(&pending, v.Subject.Endpoint.API, header)
	return pending.Cost
}

// NoteBodyHasArrived says, before [Visit.Responded], that the response will end without any wait.
func (v *Visit) NoteBodyHasArrived() { v.outcome.BodyHasArrived = true }

// Meter returns where to write the response's body, so that its cost and its code are found.
func (v *Visit) Meter() io.Writer {
	needsCode := v.response.NeedsBody()
	switch {
	case v.settled, v.costs == nil && !needsCode:
		return io.Discard
	case v.costs == nil:
		return &v.response
	case !needsCode:
		return v.costs
	default:
		return io.MultiWriter(&v.response, v.costs)
	}
}

// ResponseEnded settles all that is still open. Calling it before the last bytes go
// out lets the caller's next request find its slots free and its costs counted.
func (v *Visit) ResponseEnded(complete bool, trailer http.Header) {
	v.outcome.Complete = complete
	if len(trailer) > 0 {
		v.outcome.Header = withTrailer{header: v.outcome.Header, trailer: trailer}
	}
	v.response.ReadFields(v.outcome.Header)
	v.settle()
}

type withTrailer struct {
	header  request.Header
	trailer http.Header
}

func (h withTrailer) Values(name string) []string {
	if lines := h.trailer.Values(name); len(lines) > 0 {
		return lines
	}
	return h.header.Values(name)
}

// settleByAnswer lets the answer's own headers show what its status decides.
func (v *Visit) settleByAnswer() {
	if !v.callerLeft { // or a hang-up would count as a failure under count_if
		v.outcome.Status = v.answer.Status
		v.outcome.TimedOut = v.answer.Status == http.StatusGatewayTimeout
	}
	v.settleByHeaders()
}

func (v *Visit) settleByHeaders() {
	v.reportSettlement(v.Charges.SettleByHeaders(context.Background(), v.currentOutcome()))
}

// settle does its work once.
func (v *Visit) settle() {
	if v.settled {
		return
	}
	v.settled = true
	v.applyCode()
	if v.costs != nil {
		v.costs.finish(&v.outcome)
	}
	v.reportSettlement(v.Charges.Finish(context.Background(), v.currentOutcome()))
	if r := v.Estimated(); r != nil {
		v.door.Log.WarnThrottled("A response did not tell its cost, so the limit " + r.Name + " charged its estimate.")
	}
}

func (v *Visit) currentOutcome() *engine.Outcome {
	v.outcome.Reached = v.progress.Reached.Load()
	v.outcome.Bytes = v.progress.Transfer.Bytes()
	v.outcome.ReportedCost = v.progress.ReportedCost.Load()
	return &v.outcome
}

func (v *Visit) reportSettlement(err error) {
	if err != nil {
		v.door.Log.WarnError("A request's charges could not be settled.", err)
	}
}
