package engine

import (
	"net/http"

	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/rule"
)

// isMetered reports whether a rule that counts tokens is to charge the request. Any
// other request is free, or is refused because it could spend unseen. Even a free one
// needs its key, since it is served with the operator's.
func (s *selector) isMetered(r *rule.Rule) bool {
	if missing := s.subject.MissingCallerPart(r); missing != nil && !s.countsWithoutKey(r, missing) {
		return false
	}
	endpoint := s.subject.Endpoint
	switch {
	case endpoint.API != nil:
		return true
	case endpoint.IsFree:
		s.omissions.note(r, freeCall, "")
	case r.LimitFor(&s.subject.Caller) == nil:
		s.omissions.note(r, unlimited, "")
	default:
		s.noteUncountable(r, r.Unmetered(llm.WhyUnmetered(&s.subject.View)))
	}
	return false
}

// turnsAwayStranger rejects a request that would be served on the operator's key without
// one of its own, and reports whether it has.
func (s *selector) turnsAwayStranger(r *rule.Rule) bool {
	if !s.subject.GuardsOperatorsKey(r) {
		return false
	}
	missing := s.subject.MissingCallerPart(r)
	if missing == nil || s.countsWithoutKey(r, missing) {
		return false
	}
	// A dry run tries out amounts, and must not hand the key to everyone meanwhile. Where
	// another budget is enforced, that one says who may call.
	if r.DryRun && !s.subject.Set().EnforcesTokens() && s.obstacle.rule == nil {
		s.obstacle = obstacle{rule: r, reason: MissingKey, missingPart: missing}
	}
	return true
}

// setUntoldCost sets what a charge comes to if the response never tells its cost.
func (s *selector) setUntoldCost(c *charge) {
	r, subject := c.rule, s.subject
	switch {
	case c.readsUsage && !r.Cost.Tokens && r.Currency == "" && subject.KeepsUsageHidden():
		most := subject.Call.Most(llm.DefaultMaxOutput)
		c.untoldCost = most.Input + most.Output
	case r.Cost.LearnsEstimate && (subject.Method == http.MethodGet || subject.Method == http.MethodHead):
		c.untoldCost = r.Cost.Amount // a health check or a list must not cost what the dearest call did
	}
}

// reserveTokens sets what a charge reserves for the request's call.
func (s *selector) reserveTokens(c *charge) error {
	if s.isReplay {
		return s.reserveLoggedTokens(c)
	}
	if s.subject.Call == nil { // the request only asks for its usage
		return nil
	}
	reservation, err := c.rule.ReservationFor(s.subject)
	c.reservation = &reservation
	c.amount = reservation.Amount
	return err
}

// reserveLoggedTokens reserves what the call went on to use, so that no call has to wait for another.
func (s *selector) reserveLoggedTokens(c *charge) error {
	if s.loggedUsage == nil {
		return nil
	}
	tariff, err := c.rule.TariffFor(s.subject, "")
	if err != nil {
		return err
	}
	c.amount = max(1, tariff.CostOf(*s.loggedUsage))
	c.reservation = &rule.Reservation{Tariff: tariff, Amount: c.amount, Likely: c.amount}
	return nil
}
