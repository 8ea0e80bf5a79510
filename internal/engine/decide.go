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
	engine    *Engine
	subject   *rule.Subject
	verdict   *Verdict
	charges   *Charges
	batch     *batch
	omissions *omissions

	askedAt        time.Time // the last reading of the clock before the store is asked
	badCredentials bool
	identityFailed bool // a service that checks credentials could not be asked
}

func (e *Engine) newDecider(ev *Evaluation) decider {
	now := e.Now()
	ev.Verdict = Verdict{Time: now, Result: Passed}
	ev.Charges.reset(e)
	ev.omissions.reset()
	return decider{
		engine:    e,
		subject:   &ev.Subject,
		verdict:   &ev.Verdict,
		charges:   &ev.Charges,
		batch:     &ev.Charges.batch,
		omissions: &ev.omissions,
		askedAt:   now,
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
		// The lookup slot is held until the address is charged, so that its next request sees that.
		releaseSlot, err := d.identify(ctx)
		defer releaseSlot()
		if err != nil || d.verdict.Result == Rejected {
			return err
		}
	}

	asksUsage := d.subject.Path.Normal == rules.UsagePath
	if err := d.addCharges(everyRule); err != nil {
		return err
	}
	d.dropChargesForService(asksUsage)
	d.batch.buildOps(&d.subject.Caller)
	if d.engine.options.Replay {
		d.batch.leaseSlotsForGood()
	}
	if !d.askStore(ctx) {
		return nil
	}
	d.judge()
	if d.verdict.Result != Rejected {
		d.verdict.AsksUsage = asksUsage
		d.charges.startTimer()
	}
	return nil
}

// identify sets the caller, or rejects the request if its address is over a limit.
// It returns what frees the address's slot at the key lookup.
func (d *decider) identify(ctx context.Context) (releaseSlot func(), err error) {
	rules := d.engine.rules
	releaseSlot = func() {}
	if d.subject.IsPreflight() {
		return releaseSlot, nil
	}
	credentials, err := rules.Identity.Read(&d.subject.View)
	if err != nil {
		return releaseSlot, err
	}

	caller, validity := rules.Identity.ResolveCached(credentials, d.verdict.Time)
	if validity == identity.Pending {
		releaseSlot, err = rules.Identity.AcquireLookupSlot(ctx, credentials, request.NetworkOf(d.subject.Addr, rules.IPv6Prefix))
		if d.rejectIfAddressIsSpent(ctx) {
			return releaseSlot, nil
		}
		if err == nil {
			caller, validity, err = rules.Identity.Resolve(ctx, credentials, d.verdict.Time)
		}
		d.askedAt = d.engine.Now()
	}
	d.subject.Caller = caller
	d.identityFailed = err != nil && !rules.DryRun
	d.badCredentials = validity == identity.Invalid
	return releaseSlot, nil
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
		d.batch.takeDecisions(d.decisionTime())
		d.charges.dependOnOutcome = d.batch.dependsOnOutcome()
		return true
	case d.batch.isAllDryRuns():
		d.dropCharges()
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

// judge draws the verdict from the store's decisions.
func (d *decider) judge() {
	d.hideKeysFromGuessers()
	v := d.verdict
	if refusal := d.batch.longestRefusal(enforced); refusal != nil {
		v.set(Rejected, refusal.reason(), refusal.rule)
		v.RetryAfter = d.batch.longestRetryAfter()
		return
	}

	delay := d.batch.longestDelay(enforced)
	if delay != nil {
		v.Delay = delay.decision.Delay
	}
	missing := d.omissions.missingKey
	dryRefusal := d.batch.longestRefusal(dryRuns)
	dryMissing := d.omissions.dryRunMissingKey
	dryDelay := d.batch.longestDelay(dryRuns)
	switch {
	case d.identityFailed:
		v.set(Rejected, IdentityUnavailable, nil)
	case missing.rule != nil:
		v.set(Rejected, MissingKey, missing.rule)
		v.MissingPart = missing.part
	case dryRefusal != nil:
		v.set(RejectedDryRun, dryRefusal.reason(), dryRefusal.rule)
	case dryMissing.rule != nil:
		v.set(RejectedDryRun, MissingKey, dryMissing.rule)
	case delay != nil:
		v.set(Delayed, NotRejected, delay.rule)
	case dryDelay != nil:
		v.set(DelayedDryRun, NotRejected, dryDelay.rule)
	}
}

// refuseUncharged rejects a request that no limit has counted.
func (d *decider) refuseUncharged(reason Reason) {
	d.verdict.set(Rejected, reason, nil)
	d.dropCharges()
}

func (d *decider) dropCharges() {
	d.batch.reset()
	d.omissions.skipped = d.omissions.skipped[:0]
}
