package engine

import (
	"context"
	"slices"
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
	lookupPermit   func()    // gives it back; nil unless the address holds one
	badCredentials bool
	identityFailed bool // a service that checks credentials could not be asked
}

func (e *Engine) newDecider(ev *Evaluation) decider {
	now := e.Now()
	ev.Verdict = Verdict{Time: now, Result: Passed}
	ev.Slot = SlotWait{}
	ev.Charges.reset(e)
	ev.selector.reset(&ev.Subject, &ev.Charges.open.batch)
	ev.selector.isReplay = e.options.Replay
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
func (d *decider) decide(ctx context.Context, r *request.Request, known Known) error {
	rules := d.engine.rules
	if err := d.subject.Read(rules, r); err != nil {
		return err
	}
	d.subject.SetModel(known.Model)
	d.selector.loggedUsage = known.Usage

	blocks := d.engine.options.Blocks.Current()
	if rejected, err := d.rejectIfSourceIsBlocked(blocks); rejected || err != nil {
		return err
	}

	// The permit is held until the address is charged, so that its next request sees that.
	defer d.releaseLookupPermit()
	if known.Caller != nil {
		d.subject.Caller = *known.Caller
	} else if err := d.identify(ctx); err != nil || d.verdict.Result == Rejected {
		return err
	}
	if d.rejectIfBlocked(blocks.OfCaller(&d.subject.Caller, d.verdict.Time)) {
		return nil
	}
	if err := d.subject.ChooseRoute(rules.RouteTable()); err != nil {
		return err
	}
	asksUsage := d.subject.Path.Normal == rules.UsagePath
	mayReadBody := rules.ReadsBodies() && !asksUsage && !d.identityFailed && !d.engine.options.Replay
	if mayReadBody && !d.readBodyIfNeeded(ctx) {
		return nil
	}

	if err := d.selector.addCharges(everyRule); err != nil {
		return err
	}
	d.selector.keepOnlyAddressRatesIf(asksUsage || d.identityFailed)
	if d.count(ctx) {
		d.judge()
	}
	if d.verdict.Result == Rejected {
		d.charges.releaseFirstCalls()
		return nil
	}
	d.verdict.AsksUsage = asksUsage
	d.charges.mayBeGuess = d.badCredentials
	d.charges.keepAlive()
	return nil
}

// readBodyIfNeeded reads the body for the rules that need it. It reports false if the
// request has been rejected instead, because its address has no room.
func (d *decider) readBodyIfNeeded(ctx context.Context) bool {
	if !slices.ContainsFunc(d.subject.CandidateRules(), d.subject.IsBodyNeededBy) {
		return true
	}
	if d.subject.Body != nil && d.rejectIfAddressIsSpent(ctx) {
		return false
	}
	d.beforeWaiting()
	d.subject.ReadBody()
	d.askedAt = d.engine.Now()
	return true
}

// count has the charges decided. If it reports false, the request has been rejected.
func (d *decider) count(ctx context.Context) bool {
	if !d.awaitEstimates(ctx) {
		return false
	}
	d.batch.buildOps(d.subject)
	if d.engine.options.Replay {
		d.batch.useLongestLease()
		return d.askStore(ctx)
	}
	return d.askStoreUntilThereIsRoom(ctx)
}

func (d *decider) releaseLookupPermit() {
	if d.lookupPermit != nil {
		d.lookupPermit()
		d.lookupPermit = nil
	}
}

// beforeWaiting lets the address's other lookups go on, unless this one has found a guess.
func (d *decider) beforeWaiting() {
	if !d.badCredentials {
		d.releaseLookupPermit()
	}
}

// identify sets the caller, or rejects the request if its address is over a limit.
func (d *decider) identify(ctx context.Context) error {
	rules := d.engine.rules
	if d.subject.IsPreflight() {
		return nil
	}
	credentials, err := rules.Identity.Read(&d.subject.View)
	if err != nil {
		return err
	}

	caller, validity := rules.Identity.ResolveCached(credentials, d.verdict.Time)
	if validity == identity.Pending {
		d.lookupPermit, err = rules.Identity.AcquireLookupPermit(ctx, credentials, request.NetworkOf(d.subject.Addr, rules.IPv6Prefix))
		if d.subject.ChooseRoute(rules.RouteTable()) == nil && d.rejectIfAddressIsSpent(ctx) {
			return nil
		}
		if err == nil {
			caller, validity, err = rules.Identity.Resolve(ctx, credentials, d.verdict.Time)
			d.engine.noteCaller(caller)
		}
		d.askedAt = d.engine.Now()
	}
	d.subject.Caller = caller
	d.identityFailed = err != nil && !rules.DryRun
	d.badCredentials = validity == identity.Invalid
	return nil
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
	case !d.batch.canRefuse():
		d.batch.reset()
		return true
	default:
		needStore := d.batch.rulesThatNeedStore()
		d.refuseUncharged(StoreUnavailable)
		d.selector.uncounted = needStore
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
