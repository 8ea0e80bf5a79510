package engine

import (
	"context"
	"fmt"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/request"
)

// A Note says how one limit treats a request.
type Note struct {
	Limit *Limit

	// If the limit counts the request: under which key, and by which numbers.
	Key     string
	Numbers *noren.Limit

	// If it does not: why.
	Reason string
}

type reason uint8

const (
	unmatched reason = iota
	exempt
	skipped
	keyless
	unlimited
	preflight
)

func (v *Verdict) note(limit *Limit, why reason, field string) {
	if v.notes == nil {
		return
	}
	*v.notes = append(*v.notes, Note{Limit: limit, Reason: map[reason]string{
		unmatched: fmt.Sprintf("the %s does not match", field),
		exempt:    "the request is among its exceptions",
		skipped:   fmt.Sprintf("the request has no %s, and on_missing_key is skip", field),
		keyless:   fmt.Sprintf("the request has no %s, and on_missing_key is reject", field),
		unlimited: "the caller is unlimited",
		preflight: "a preflight spends no quota",
	}[why]})
}

// Explain decides on r as [Engine.Decide] does, and gives a note for each limit,
// in their order.
func (e *Engine) Explain(ctx context.Context, r *request.Request) (*Verdict, []Note) {
	v := &Verdict{notes: new([]Note)}
	e.Decide(ctx, r, v)
	byLimit := map[*Limit]Note{}
	for _, note := range *v.notes {
		byLimit[note.Limit] = note
	}
	for _, c := range v.charges {
		byLimit[c.limit] = Note{Limit: c.limit, Key: v.KeyUnder(c.limit), Numbers: c.numbers}
	}
	notes := make([]Note, len(e.rules.Limits))
	for i, limit := range e.rules.Limits {
		var found bool
		if notes[i], found = byLimit[limit]; !found {
			notes[i] = Note{Limit: limit, Reason: "the request goes no further than the gateway"}
		}
	}
	return v, notes
}
