package engine

import (
	"context"
	"fmt"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// A Note says how one rule treats a request.
type Note struct {
	Rule *rule.Rule

	// If the rule counts the request: under which key, and by which limit.
	Key   string
	Limit *noren.Limit

	// If it does not: why.
	Reason string
}

// Explain decides on r as [Engine.Decide] does, and gives a note for each rule, in
// their order.
func (e *Engine) Explain(ctx context.Context, r *request.Request) (*Evaluation, []Note) {
	ev := &Evaluation{omissions: omissions{reasons: map[*rule.Rule]omission{}}}
	e.Decide(ctx, r, ev)

	notes := make([]Note, len(e.rules.Rules))
	for i, r := range e.rules.Rules {
		notes[i] = Note{Rule: r, Reason: ev.omissions.reasons[r].String()}
	}
	for i := range ev.Charges.batch.charges {
		c := &ev.Charges.batch.charges[i]
		notes[c.rule.Index()] = Note{Rule: c.rule, Key: ev.Subject.ShownKey(c.rule), Limit: c.limit}
	}
	return ev, notes
}

func (o omission) String() string {
	switch o.cause {
	case unmatched:
		return fmt.Sprintf("the %s does not match", o.subject)
	case exempt:
		return "the request is among its exceptions"
	case freePreflight:
		return "a preflight spends no quota"
	case skippedForKey:
		return fmt.Sprintf("the request has no %s, and on_missing_key is skip", o.subject)
	case rejectedForKey:
		return fmt.Sprintf("the request has no %s, and on_missing_key is reject", o.subject)
	case unlimited:
		return "the caller is unlimited"
	default:
		return "the request goes no further than the gateway"
	}
}
