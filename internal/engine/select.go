package engine

import (
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// omissions are the rules that do not count a request, as far as anyone needs to
// know of them.
type omissions struct {
	// The first rules that reject the request for want of their key.
	missingKey, dryRunMissingKey missingKey

	skipped []*rule.Rule // let it by for want of their key

	// reasons has every rule that is left out. It is nil unless the request is explained.
	reasons map[*rule.Rule]omission
}

type missingKey struct {
	rule *rule.Rule
	part *key.Part // nil if a dry run could not read its key
}

// An omission is why a rule does not count a request.
type omission struct {
	cause   cause
	subject string // the field that does not match, or the kind of key that is missing
}

type cause uint8

const (
	stoppedEarly cause = iota
	unmatched
	exempt
	freePreflight
	skippedForKey
	rejectedForKey
	unlimited
)

func (o *omissions) reset() {
	o.missingKey = missingKey{}
	o.dryRunMissingKey = missingKey{}
	o.skipped = o.skipped[:0]
}

func (o *omissions) note(r *rule.Rule, why cause, subject string) {
	if o.reasons != nil {
		o.reasons[r] = omission{cause: why, subject: subject}
	}
}

func (o *omissions) skip(r *rule.Rule, missing *key.Part) {
	o.note(r, skippedForKey, missing.Kind.String())
	o.skipped = append(o.skipped, r)
}

func (o *omissions) reject(r *rule.Rule, missing *key.Part) {
	o.note(r, rejectedForKey, missing.Kind.String())
	first := &o.missingKey
	if r.DryRun {
		first = &o.dryRunMissingKey
	}
	if first.rule == nil {
		*first = missingKey{rule: r, part: missing}
	}
}

func everyRule(*rule.Rule) bool { return true }

// addCharges finds the request's route, and adds a charge for each of the chosen
// rules that counts it. An error says why the request is malformed.
func (d *decider) addCharges(chosen func(*rule.Rule) bool) error {
	rules := d.engine.rules
	if err := d.subject.ChooseRoute(rules.Routes); err != nil {
		return err
	}
	for _, r := range rules.Rules {
		if !chosen(r) || !d.isCoveredBy(r) {
			continue
		}
		if err := d.addCharge(r); err != nil {
			return err
		}
	}
	return nil
}

func (d *decider) isCoveredBy(r *rule.Rule) bool {
	covered, failedField := r.Match.Covers(&d.subject.Subject)
	switch {
	case !covered:
		d.omissions.note(r, unmatched, failedField)
	case r.Except.Exempts(&d.subject.Subject):
		d.omissions.note(r, exempt, "")
	case r.ChargesForService() && d.subject.IsPreflight():
		d.omissions.note(r, freePreflight, "")
	default:
		return true
	}
	return false
}

// addCharge adds r's charge to the batch, unless the key is missing or the caller is
// unlimited.
func (d *decider) addCharge(r *rule.Rule) error {
	storedKey, missing, err := d.batch.readKey(r, d.subject.KeySource(r))
	switch {
	case err != nil && r.DryRun:
		d.omissions.dryRunMissingKey = missingKey{rule: r}
		return nil
	case err != nil:
		return err
	case missing != nil && r.OnMissingKey == rule.Skip:
		d.omissions.skip(r, missing)
		return nil
	case missing != nil && r.OnMissingKey == rule.Reject && !d.subject.IsPreflight():
		d.omissions.reject(r, missing)
		return nil
	}

	limit := r.LimitFor(&d.subject.Caller)
	if limit == nil {
		d.omissions.note(r, unlimited, "")
		return nil
	}
	c := charge{rule: r, limit: limit, keyMissing: missing != nil}
	return d.batch.add(&c, storedKey, d.subject)
}

// dropChargesForService leaves only the rates by address on a request that will go
// no further than the gateway. Dry runs do the same among themselves.
func (d *decider) dropChargesForService(asksUsage bool) {
	stopsHere := asksUsage || d.omissions.missingKey.rule != nil || d.identityFailed
	switch {
	case stopsHere:
		d.batch.keepOnly((*rule.Rule).IsRateByAddress)
	case d.omissions.dryRunMissingKey.rule != nil:
		d.batch.keepOnly(func(r *rule.Rule) bool { return r.IsRateByAddress() || !r.DryRun })
	}
}
