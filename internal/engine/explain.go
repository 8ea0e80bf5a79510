package engine

import (
	"context"
	"fmt"

	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// A Note says how one rule treats a request.
type Note struct {
	Rule *rule.Rule

	// If the rule counts the request: under which key, and by which limit.
	ShownKey string
	Limit    *rule.Limit

	// Reservation is what a call to a language model reserves, under cost: tokens.
	Reservation *rule.Reservation

	// If it does not: why.
	WhyOmitted string
}

// Explain decides on r as [Engine.Decide] does, and gives a note for each rule, in
// their order.
func (e *Engine) Explain(ctx context.Context, r *request.Request) (*Evaluation, []Note) {
	ev := &Evaluation{selector: selector{omissions: omissions{}}}
	e.Decide(ctx, r, ev)

	notes := make([]Note, len(e.rules.Rules))
	for i, r := range e.rules.Rules {
		notes[i] = Note{Rule: r, WhyOmitted: ev.selector.omissions[r].String()}
	}
	for i := range ev.Charges.open.charges {
		c := &ev.Charges.open.charges[i]
		if c.isUsageOnly() {
			continue
		}
		notes[c.rule.Index()] = Note{Rule: c.rule, ShownKey: ev.Subject.ShownKey(c.rule), Limit: c.limit, Reservation: c.reservation}
	}
	return ev, notes
}

// omissions say why each rule that does not count a request leaves it out. The map is
// nil unless the request is being explained.
type omissions map[*rule.Rule]omission

type omission struct {
	cause  cause
	detail string // the field that does not match, or the kind of key that is missing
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
	freeCall
	uncountable
)

func (o omissions) note(r *rule.Rule, why cause, detail string) {
	if o != nil {
		o[r] = omission{cause: why, detail: detail}
	}
}

func (o omission) String() string {
	switch o.cause {
	case unmatched:
		return fmt.Sprintf("the %s does not match", o.detail)
	case exempt:
		return "the request is among its exceptions"
	case freePreflight:
		return "a preflight spends no quota"
	case skippedForKey:
		return fmt.Sprintf("the request has no %s, and on_missing_key is skip", o.detail)
	case rejectedForKey:
		return fmt.Sprintf("the request has no %s, and on_missing_key is reject", o.detail)
	case unlimited:
		return "the caller is unlimited"
	case freeCall:
		return "the request spends no tokens"
	case uncountable:
		return "it cannot count the request, and refuses it"
	default:
		return "the request goes no further than the gateway"
	}
}
