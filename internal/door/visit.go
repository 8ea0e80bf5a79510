package door

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rpc"
	"github.com/noren/noren/internal/rule"
)

// A Visit is one request at a door. Reusing one saves all allocation.
type Visit struct {
	engine.Evaluation

	door     *Door
	settings *Settings
	steps    Steps
	progress *Progress
	began    time.Time // on the real clock
	id       []byte

	hangUp context.Context // nil until the request has had to wait
	slot   *slot           // nil unless it has a claim on one

	answer        Answer
	needs         engine.Needs
	outcome       engine.Outcome
	costs         *costReader // nil unless the response's body is being read
	askedForUsage bool
	callerLeft    bool // before the request could be forwarded
	settled       bool

	call          rpc.Call
	response      rpc.Response
	isCodeBinding bool // the response's code replaces its status for the limits

	headers headerWriter
	text    []byte // the answer's body, and then the log's line
}

var visits = sync.Pool{New: func() any { return new(Visit) }}

// NewVisit returns a visit that may have been used before.
func NewVisit() *Visit {
	v, _ := visits.Get().(*Visit)
	return v
}

// Release gives up a visit from [NewVisit], once it has been served.
func (v *Visit) Release() { visits.Put(v) }

// Rules returns the rules that the request was decided by.
func (v *Visit) Rules() *rule.Set { return v.settings.Engine.Rules() }

// RequestID returns the request's id. It is valid until the visit ends.
func (v *Visit) RequestID() []byte { return v.id }

// Needs returns what the limits must learn of the response. It is for [Steps.Forward].
func (v *Visit) Needs() *engine.Needs { return &v.needs }

// Abandoned reports whether the caller hung up while it waited its turn.
func (v *Visit) Abandoned() bool { return v.outcome.Abandoned }

// Elapsed returns the real time since the request arrived.
func (v *Visit) Elapsed() time.Duration { return time.Since(v.began) }

// Now returns the real time. It reads only the monotonic clock, at half the cost
// of [time.Now].
func (v *Visit) Now() time.Time { return v.began.Add(v.Elapsed()) }

// Headers returns the fields that a response must carry which begins now. They are
// valid until the next call.
func (v *Visit) Headers(now time.Time) *header.Fields {
	if e := v.settings.Engine; e.HasOwnClock() {
		now = e.Now()
	}
	fields := v.headers.write(&v.Evaluation, &v.answer, now)
	if v.door.AssignsRequestIDs {
		fields.AddBytes(request.IDHeader, v.id)
	}
	return fields
}

// Body returns the body of the answer. It is valid until the visit ends.
func (v *Visit) Body() []byte {
	v.text = v.answer.appendBody(v.text[:0], &v.Evaluation)
	return v.text
}

func (v *Visit) begin(d *Door, settings *Settings, arrival *Arrival) {
	v.door = d
	v.settings = settings
	v.steps = arrival.Steps
	v.progress = arrival.Progress
	v.hangUp = nil
	v.needs = engine.Needs{}
	v.outcome = engine.Outcome{}
	v.costs = nil
	v.askedForUsage = false
	v.callerLeft = false
	v.settled = false
	v.response = rpc.Response{}
	v.isCodeBinding = false
	if settings.Engine.HasOwnClock() {
		v.began = time.Now()
	}
}

func (v *Visit) chooseID(header request.Header) {
	v.id = append(v.id[:0], request.GivenID(header)...)
	if len(v.id) == 0 && v.door.AssignsRequestIDs {
		v.id = request.AppendNewID(v.id)
	}
}

func (v *Visit) decide(ctx context.Context, arrival *Arrival) {
	e := v.settings.Engine
	v.call = rpc.CallOf(arrival.Request.Method, arrival.Request.Target, arrival.Request.Header)
	var storeErr error
	if arrival.Refusal.IsSet() {
		e.Refuse(&arrival.Request, &v.Evaluation)
		v.answer = arrival.Refusal
	} else {
		e.Decide(ctx, &arrival.Request, &v.Evaluation)
		v.answer, storeErr = AnswerFor(ctx, e, &v.Evaluation)
	}
	if !e.HasOwnClock() {
		v.began = v.Verdict.Time // which spares a reading of the clock
	}

	if storeErr != nil && ctx.Err() == nil {
		v.reportStoreError(storeErr)
	}
	if arrival.AvoidsServerErrors && v.answer.Status >= http.StatusInternalServerError {
		v.answer.Status = http.StatusTooManyRequests
	}
}

func (v *Visit) reportDecision() {
	if observer := v.settings.Observer; observer != nil {
		observer.Decided(&v.Evaluation)
	}
	v.warnOfUnlistedProxy()
}

func (v *Visit) reportStoreError(err error) {
	if v.answer.Status == http.StatusServiceUnavailable {
		v.door.Log.WarnError("Requests get 503 because they cannot be counted.", err)
	} else {
		v.door.Log.WarnError("Requests under a dry run or an unlimited plan pass without being counted.", err)
	}
}

func (v *Visit) warnOfUnlistedProxy() {
	d := v.door
	if d.ProxySetting == "" || d.warnedOfProxy.Load() || !v.Subject.FromUntrustedProxy(&v.Rules().Proxies) {
		return
	}
	if d.warnedOfProxy.CompareAndSwap(false, true) {
		d.Log.Warn("A forwarding header was ignored, so all callers behind this peer count as one address. "+
			"If it is your proxy, add it to "+d.ProxySetting+".", "peer", v.Subject.Peer)
	}
}

// waitTurn returns after the verdict's delay, or once the caller has left.
func (v *Visit) waitTurn() {
	if v.Verdict.Delay == 0 {
		return
	}
	turn := time.After(v.Verdict.Delay)
	select {
	case <-turn:
	case <-v.onQueued().Done():
		v.outcome.Abandoned = true
		v.callerLeft = true
	}
}

// onQueued returns a context that ends when the caller hangs up.
func (v *Visit) onQueued() context.Context {
	if v.hangUp == nil {
		v.hangUp = v.steps.OnQueued()
	}
	return v.hangUp
}

func (v *Visit) forward() {
	v.needs = v.Charges.Needs()
	if v.call.Protocol.IsFramed() {
		v.needs.Outcome = true // the log needs the code that it ends with
	}
	if v.needs.LiveCaller && v.steps.CallerLeft() {
		v.callerLeft = true
		return
	}
	v.Charges.Attach(&v.progress.Transfer)
	v.askForUsage()
	v.answer = v.steps.Forward()
	v.ReleaseSlot(v.answer.Status)
}

// end settles the request and records it.
func (v *Visit) end() {
	v.ReleaseSlot(0)
	status, bytes := v.steps.End()
	if v.callerLeft {
		status = accesslog.StatusHungUp
	}
	if status == http.StatusOK {
		status = v.statusMeant()
	}
	v.settle()
	v.Subject.ReleaseBody()
	if observer := v.settings.Observer; observer != nil {
		observer.Finished(&v.Evaluation, status)
	}
	if log := v.settings.AccessLog; log != nil {
		ending := accesslog.Ending{RequestID: v.id, Status: status, Bytes: bytes, Took: v.Elapsed(), Unsent: v.wasUnsent(status)}
		if v.outcome.UsageIsFinal {
			ending.Tokens = v.outcome.Usage
		}
		v.text = accesslog.AppendLine(v.text[:0], &v.Evaluation, ending)
		_, _ = log.Write(v.text)
	}
}

// wasUnsent reports whether the request had its turn, but never reached the API.
func (v *Visit) wasUnsent(status int) bool {
	if v.Verdict.Result == engine.Rejected || v.outcome.Abandoned || v.progress.Reached.Load() {
		return false
	}
	return v.answer.IsSet() || status == accesslog.StatusHungUp
}
