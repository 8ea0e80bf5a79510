package engine

import (
	"context"
	"time"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// A decider takes one request to its verdict. It lasts only that long.
type decider struct {
	engine   *Engine
	subject  *rule.Subject
	verdict  *Verdict
	charges  *Charges
	batch    *batch
	selector *selector

	askedAt        time.Time // the last reading of the clock before the store is asked
	badCredentials bool
	identityFailed bool // a service that checks credentials could not be asked
}

func (e *Engine) newDecider(ev *Evaluation) decider {
	now := e.Now()
	ev.Verdict = Verdict{Time: now, Result: Passed}
	ev.Charges.reset(e)
	ev.selector.reset(&ev.Subject, &ev.Charges.open.batch)
	return decider{
		engine:   e,
		subject:  &ev.Subject,
		verdict:  &ev.Verdict,
		charges:  &ev.Charges,
		batch:    &ev.Charges.open.batch,
		selector: &ev.selector,
		askedAt:  now,
	}
}

// decide returns an error only to say why the request is malformed.
func (d *decider) decide(ctx context.Context, r *request.Request, caller *identity.Caller) error {
	rules := d.engine.rules
	if err := d.subject.Read(rules, r); err != nil {
		return err
	}
	if caller != nil {
		d.subject.Caller = *caller
	} else {
		// The permit is held until the address is charged, so that its next request sees that.
		releasePermit, err := d.identify(ctx)
		defer releasePermit()
		if err != nil || d.verdict.Result == Rejected {
			return err
		}
	}

	asksUsage := d.subject.Path.Normal == rules.UsagePath
	if err := d.selector.addCharges(everyRule); err != nil {
		return err
	}
	d.selector.keepOnlyAddressRatesIf(asksUsage || d.identityFailed)
	d.batch.buildOps(&d.subject.Caller)
	if d.engine.options.Replay {
		d.batch.useLongestLease()
	}
	if !d.askStore(ctx) {
		return nil
	}
	d.judge()
	if d.verdict.Result != Rejected {
		d.verdict.AsksUsage = asksUsage
		d.charges.keepAlive()
	}
	return nil
}

// identify sets the caller, or rejects the request if its address is over a limit.
// It returns what gives back the address's permit to look up a key.
func (d *decider) identify(ctx context.Context) (releasePermit func(), err error) {
	rules := d.engine.rules
	releasePermit = func() {}
	if d.subject.IsPreflight() {
		return releasePermit, nil
	}
	credentials, err := rules.Identity.Read(&d.subject.View)
	if err != nil {
		return releasePermit, err
	}

	caller, validity := rules.Identity.ResolveCached(credentials, d.verdict.Time)
	if validity == identity.Pending {
		releasePermit, err = rules.Identity.AcquireLookupPermit(ctx, credentials, request.NetworkOf(d.subject.Addr, rules.IPv6Prefix))
		if d.rejectIfAddressIsSpent(ctx) {
			return releasePermit, nil
		}
		if err == nil {
			caller, validity, err = rules.Identity.Resolve(ctx, credentials, d.verdict.Time)
		}
		d.askedAt = d.engine.Now()
	}
	d.subject.Caller = caller
	d.identityFailed = err != nil && !rules.DryRun
	d.badCredentials = validity == identity.Invalid
	return releasePermit, nil
}

// askStore has the batch decided. If it reports false, the request has been rejected.
func (d *decider) askStore(ctx context.Context) bool {
	if len(d.batch.ops) == 0 {
		return true
	}
	err := d.engine.store.Apply(ctx, d.engine.storeTime(d.askedAt), d.batch.ops, d.batch.decisions)
	d.verdict.StoreErr = err
	switch {
	case err == nil:
		d.batch.recordDecisions(d.decisionTime())
		d.charges.dependOnOutcome = d.batch.dependsOnOutcome()
		return true
	case d.batch.isAllDryRuns():
		d.batch.reset()
		return true
	default:
		d.refuseUncharged(StoreUnavailable)
		return false
	}
}

// decisionTime returns the time from which the store's waits count. That is when
// it was asked, unless it has kept the request waiting, as through an outage.
func (d *decider) decisionTime() time.Time {
	const slow = 250 * time.Millisecond
	if !d.engine.HasOwnClock() && time.Since(d.askedAt) > slow {
		return time.Now()
	}
	return d.askedAt
}

// refuseUncharged rejects a request that no limit has counted.
func (d *decider) refuseUncharged(reason Reason) {
	d.verdict.set(Rejected, reason, nil)
	d.selector.forget()
}
