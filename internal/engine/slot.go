package engine

import (
	"time"

	"github.com/noren/noren/internal/rule"
)

// The results of a request that its limits have passed, and that got no slot of the
// backend's capacity in time.
const (
	Shed       Result = "SHED"
	ShedDryRun Result = "SHED_DRY_RUN"
)

// A SlotWait is how a request has fared at its backend's capacity. Its front door fills it in.
type SlotWait struct {
	Capacity *rule.Capacity // nil if the request needed no slot

	// These are set only if no slot was free.
	Share  rule.Share
	Waited time.Duration
	Result Result // empty unless it is shed
}

// Result returns the verdict's result, unless the request has been shed since.
func (ev *Evaluation) Result() Result {
	isOutranked := ev.Slot.Result == ShedDryRun && ev.Verdict.Result == RejectedDryRun
	if ev.Slot.Result == "" || isOutranked {
		return ev.Verdict.Result
	}
	return ev.Slot.Result
}
