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
)

// A Visit is one request at a door. Reusing one saves all allocation.
type Visit struct {
	Verdict engine.Verdict
	Outcome engine.Outcome // for the door to fill in as it learns

	door     *Door
	settings *Settings
	began    time.Time
	settled  bool
	fields   header.Fields
	text     []byte
}

var visits = sync.Pool{New: func() any { return new(Visit) }}

// NewVisit returns a visit that may have been used before.
func NewVisit() *Visit {
	v, _ := visits.Get().(*Visit)
	return v
}

// Release gives up a visit from [NewVisit], once it is recorded.
func (v *Visit) Release() { visits.Put(v) }

// Decide starts the visit of r, which must not change until [Visit.Record].
func (v *Visit) Decide(ctx context.Context, d *Door, settings *Settings, r *request.Request) {
	v.begin(d, settings, r)
	settings.Engine.Decide(ctx, r, &v.Verdict)
	if err := v.Verdict.Err; err != nil && ctx.Err() == nil {
		if v.Verdict.Status == http.StatusServiceUnavailable {
			d.Log.Failure("Requests get 503 because they cannot be counted.", err)
		} else {
			d.Log.Failure("A dry run cannot count requests, so it does not tell whom it would refuse.", err)
		}
	}
	v.decided()
}

// TurnAway starts the visit of a request that the door refuses on its own.
func (v *Visit) TurnAway(d *Door, settings *Settings, r *request.Request, status int, detail string) {
	v.begin(d, settings, r)
	settings.Engine.TurnAway(r, &v.Verdict, status, detail)
	v.decided()
}

func (v *Visit) begin(d *Door, settings *Settings, r *request.Request) {
	v.door, v.settings, v.Outcome, v.settled = d, settings, engine.Outcome{}, false
	v.Verdict.Clock = d.Now
	r.Time = d.Now.Read()
	if d.Now != nil {
		v.began = time.Now()
	}
}

func (v *Visit) decided() {
	if v.door.Now == nil {
		v.began = v.Verdict.Time
	}
	if o := v.settings.Observer; o != nil {
		o.Decided(&v.Verdict)
	}
}

// Clock returns the real time. It reads only the monotonic clock, at half the cost
// of [time.Now].
func (v *Visit) Clock() time.Time { return v.began.Add(time.Since(v.began)) }

// Began returns the real time at which the visit began.
func (v *Visit) Began() time.Time { return v.began }

// Rules returns the rules that the request was decided by.
func (v *Visit) Rules() *engine.Rules { return v.settings.Engine.Rules() }

// WaitTurn reports whether the caller, whose context is ctx, is still there
// after the verdict's delay. meanwhile, if set, runs within the delay.
func (v *Visit) WaitTurn(ctx context.Context, meanwhile func()) bool {
	turn := time.After(v.Verdict.Delay)
	if meanwhile != nil {
		meanwhile()
	}
	select {
	case <-turn:
	case <-ctx.Done():
		v.Outcome.Abandoned = true
	}
	return !v.Outcome.Abandoned
}

// Responded settles what the outcome's status and headers decide.
func (v *Visit) Responded() { v.settle(v.Verdict.Responded) }

// Settle closes the outcome's meter, and settles all that is still open. Calling
// it again changes nothing.
func (v *Visit) Settle() {
	if v.settled {
		return
	}
	v.settled = true
	if m := v.Outcome.Meter; m != nil {
		m.Close()
	}
	v.settle(v.Verdict.Finish)
	if limit := v.Verdict.Uncosted; limit != nil {
		v.door.Log.Trouble("A response did not tell its cost, so the limit " + limit.Name + " charged its estimate.")
	}
}

func (v *Visit) settle(step func(context.Context, *engine.Outcome) error) {
	v.Outcome.Time = v.door.Now.Read()
	if err := step(context.Background(), &v.Outcome); err != nil {
		v.door.Log.Failure("A request's charges could not be settled.", err)
	}
}

// Headers returns the fields that a response must carry which begins now.
func (v *Visit) Headers(now time.Time) *header.Fields {
	if v.door.Now != nil {
		now = v.door.Now()
	}
	v.Verdict.Headers(&v.fields, now)
	return &v.fields
}

// Body returns the body of the verdict's answer. It is valid until Record.
func (v *Visit) Body() []byte {
	v.text = v.Verdict.AppendBody(v.text[:0])
	return v.text
}

// Record ends the visit, with the response's status and the size of its body.
func (v *Visit) Record(status int, bytes int64) {
	v.Settle()
	if v.Outcome.Abandoned {
		status = accesslog.StatusHungUp
	}
	if o := v.settings.Observer; o != nil {
		o.Finished(&v.Verdict, status)
	}
	if log := v.settings.AccessLog; log != nil {
		ended := v.Verdict.Status != 0 || status == accesslog.StatusHungUp
		unsent := ended && v.Verdict.Result != engine.Rejected && !v.Outcome.Reached && !v.Outcome.Abandoned
		v.text = accesslog.AppendLine(v.text[:0], &v.Verdict, accesslog.Ending{Status: status, Bytes: bytes, Took: time.Since(v.began), Unsent: unsent})
		_, _ = log.Write(v.text)
	}
}
