package engine

import (
	"errors"

	"github.com/noren/noren/internal/llm"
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
	uncounted []*rule.Rule // rejected it because the store failed
	omissions omissions

	// A replay has no bodies, but its log may tell what each call used.
	isReplay    bool
	loggedUsage *llm.Usage

	skipsUsageOnly bool
}

// An obstacle is why a rule cannot count a request.
type obstacle struct {
	rule        *rule.Rule // nil if there is no obstacle
	reason      Reason
	missingPart *key.Part // if the reason is MissingKey
	cause       error     // if it is another
}

func (s *selector) reset(subject *rule.Subject, b *batch) {
	s.subject = subject
	s.batch = b
	s.batch.reset()
	s.names.reset()
	s.obstacle = obstacle{}
	s.dryRunObstacle = obstacle{}
	s.skipped = s.skipped[:0]
	s.uncounted = s.uncounted[:0]
}

// forget undoes the selection.
func (s *selector) forget() { s.reset(s.subject, s.batch) }

func everyRule(*rule.Rule) bool { return true }

// addCharges adds a charge for each of the chosen rules that counts the request, whose
// route must have been chosen. An error says why it is malformed.
func (s *selector) addCharges(chosen func(*rule.Rule) bool) error {
	candidates := s.subject.CandidateRules()
	if s.omissions != nil {
		candidates = s.subject.Set().Rules // each is to say why it leaves the request out
	}
	for _, r := range candidates {
		if !chosen(r) || (r.Cost.Tokens && s.turnsAwayStranger(r)) {
			continue
		}
		if s.subject.BodyErr != nil && s.subject.IsBodyNeededBy(r) {
			s.noteUncountable(r, s.subject.BodyErr)
			continue
		}
		if !s.isCoveredBy(r) || (r.Cost.Tokens && !s.isMetered(r)) {
			continue
		}
		if err := s.addCharge(r); err != nil {
			return err
		}
	}
	return nil
}

func (s *selector) isCoveredBy(r *rule.Rule) bool {
	seen := s.subject.SeenBy(r)
	covered, failedField := r.Match.Covers(seen)
	switch {
	case !covered:
		s.omissions.note(r, unmatched, failedField)
	case r.Except.Exempts(seen):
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
	case err != nil && (r.DryRun || r.MayReadBody()):
		s.noteUncountable(r, err)
		return nil
	case err != nil:
		return err
	case missing != nil && !s.countsWithoutKey(r, missing):
		return nil
	}

	limit := r.LimitForKey(&s.subject.Caller, missing != nil)
	if limit == nil {
		s.omissions.note(r, unlimited, "")
		s.addUsageOnlyCharge(r, nil)
		return nil
	}
	c := charge{rule: r, limit: limit, keyMissing: missing != nil, amount: r.Cost.Amount}
	if err := s.price(&c); err != nil {
		s.noteUncountable(r, err)
		return nil
	}
	if err := s.names.name(&c, storedKey, s.subject); err != nil {
		return err
	}
	sharesRow := s.sharedModel(r) != ""
	if r.IsReported() && !c.keyMissing && !sharesRow {
		c.reportedKey = s.names.reportedKey(r, s.subject.KeySource(r))
	}
	s.batch.charges = append(s.batch.charges, c)
	if sharesRow {
		s.addUsageOnlyCharge(r, limit)
	}
	return nil
}

// price sets what a charge costs up front, and how its real cost is found.
func (s *selector) price(c *charge) error {
	if c.rule.Cost.Tokens {
		if err := s.reserveTokens(c); err != nil {
			return err
		}
	}
	c.readsUsage = s.subject.Endpoint.API != nil && c.rule.Cost.ReadsUsage()
	s.setUntoldCost(c)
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
		s.noteObstacle(obstacle{rule: r, reason: MissingKey, missingPart: missing})
		return false
	default:
		return true
	}
}

// noteUncountable notes that r cannot count the request, which is malformed or unmetered.
func (s *selector) noteUncountable(r *rule.Rule, cause error) {
	reason := Malformed
	if _, isUnmetered := errors.AsType[*rule.UnmeteredError](cause); isUnmetered {
		reason = Unmetered
	}
	s.omissions.note(r, uncountable, "")
	s.noteObstacle(obstacle{rule: r, reason: reason, cause: cause})
}

// noteObstacle keeps the first obstacle of an enforced rule, and the first of a dry run.
func (s *selector) noteObstacle(o obstacle) {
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
