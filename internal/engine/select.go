package engine

import (
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// A selector finds the rules that count a request, and puts their charges in a batch.
// It is reused.
type selector struct {
	subject *rule.Subject
	batch   *batch
	names   counterNames

	// The first enforced rule, and the first dry run, that cannot count the request and
	// so rejects it.
	obstacle, dryRunObstacle obstacle

	skipped   []*rule.Rule // let the request by for want of their key
	omissions omissions
}

// An obstacle is why a rule cannot count a request.
type obstacle struct {
	rule        *rule.Rule // nil if there is no obstacle
	missingPart *key.Part  // nil if a dry run could not read its key
}

func (s *selector) reset(subject *rule.Subject, b *batch) {
	s.subject = subject
	s.batch = b
	s.batch.reset()
	s.names.reset()
	s.obstacle = obstacle{}
	s.dryRunObstacle = obstacle{}
	s.skipped = s.skipped[:0]
}

// forget undoes the selection.
func (s *selector) forget() { s.reset(s.subject, s.batch) }

func everyRule(*rule.Rule) bool { return true }

// addCharges finds the request's route, and adds a charge for each of the chosen
// rules that counts it. An error says why the request is malformed.
func (s *selector) addCharges(chosen func(*rule.Rule) bool) error {
	rules := s.subject.Set()
	if err := s.subject.ChooseRoute(rules.Routes); err != nil {
		return err
	}
	for _, r := range rules.Rules {
		if !chosen(r) || !s.isCoveredBy(r) {
			continue
		}
		if err := s.addCharge(r); err != nil {
			return err
		}
	}
	return nil
}

func (s *selector) isCoveredBy(r *rule.Rule) bool {
	covered, failedField := r.Match.Covers(&s.subject.Subject)
	switch {
	case !covered:
		s.omissions.note(r, unmatched, failedField)
	case r.Except.Exempts(&s.subject.Subject):
		s.omissions.note(r, exempt, "")
	case r.ChargesForService() && s.subject.IsPreflight():
		s.omissions.note(r, freePreflight, "")
	default:
		return true
	}
	return false
}

// addCharge adds r's charge to the batch, unless the key is missing or the caller is
// unlimited.
func (s *selector) addCharge(r *rule.Rule) error {
	storedKey, missing, err := s.names.readKey(r, s.subject.KeySource(r))
	switch {
	case err != nil && r.DryRun:
		s.block(obstacle{rule: r})
		return nil
	case err != nil:
		return err
	case missing != nil && !s.countsWithoutKey(r, missing):
		return nil
	}

	limit := r.LimitFor(&s.subject.Caller)
	if limit == nil {
		s.omissions.note(r, unlimited, "")
		return nil
	}
	c := charge{rule: r, limit: limit, keyMissing: missing != nil}
	if err := s.names.name(&c, storedKey, s.subject); err != nil {
		return err
	}
	s.batch.charges = append(s.batch.charges, c)
	return nil
}

// countsWithoutKey follows r's on_missing_key, and reports whether that counts the request.
func (s *selector) countsWithoutKey(r *rule.Rule, missing *key.Part) bool {
	switch {
	case r.OnMissingKey == rule.Skip:
		s.omissions.note(r, skippedForKey, missing.Kind.String())
		s.skipped = append(s.skipped, r)
		return false
	case r.OnMissingKey == rule.Reject && !s.subject.IsPreflight():
		s.omissions.note(r, rejectedForKey, missing.Kind.String())
		s.block(obstacle{rule: r, missingPart: missing})
		return false
	default:
		return true
	}
}

func (s *selector) block(o obstacle) {
	first := &s.obstacle
	if o.rule.DryRun {
		first = &s.dryRunObstacle
	}
	if first.rule == nil {
		*first = o
	}
}

// keepOnlyAddressRatesIf drops the other charges of a request that will go no further
// than the gateway. Dry runs do the same among themselves.
func (s *selector) keepOnlyAddressRatesIf(stopsHere bool) {
	switch {
	case stopsHere || s.obstacle.rule != nil:
		s.batch.keepOnly((*rule.Rule).IsRateByAddress)
	case s.dryRunObstacle.rule != nil:
		s.batch.keepOnly(func(r *rule.Rule) bool { return r.IsRateByAddress() || !r.DryRun })
	}
}
