package apim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/noren/noren/internal/config"
)

// maxLimits is the most that a config may have.
const maxLimits = 1000

// A limit is one entry of the config's limits.
type limit struct {
	policyKind
	origin string // FILE:LINE
	notes  []string

	name, counter string
	key           counterKey
	kind, amount  string
	starts        string
	path          string // a placeholder
	cost          int64
	statuses      []string
	headerNames   []string // entries of a YAML map
}

func (l *limit) note(text string) { l.notes = append(slices.Clip(l.notes), text) }

func (l *limit) of(kind, amount string) limit {
	copied := *l
	copied.kind, copied.amount = kind, amount
	return copied
}

// add takes a limit into the config, if the config can hold it.
func (t *translator) add(l limit, from *element) {
	if len(t.limits) == maxLimits {
		t.gap(from.line, "<%s> is left out: a config holds at most %d limits", from.name, maxLimits)
		return
	}
	if cause := t.problemWith(l); cause != "" {
		t.gap(from.line, "the %s of <%s> is left out: %s", l.kind, from.name, cause)
		return
	}
	// No other name has a dot, so a numbered one is free.
	if t.nameUses[l.name]++; t.nameUses[l.name] > 1 {
		l.name = fmt.Sprintf("%s.%d", l.name, t.nameUses[l.name])
	}
	if l.key.needsToken() && !slices.ContainsFunc(t.limits, func(other limit) bool { return other.key.needsToken() }) {
		t.gap(from.line, "noren counts only tokens that it has verified; put your issuer's jwks_url under jwt")
	}
	t.shareCounter(&l, from.line)
	t.limits = append(t.limits, l)
}

// shareCounter follows Azure in keeping one count for each value of a key,
// whichever policy names it.
func (t *translator) shareCounter(l *limit, line int) {
	rival := ""
	for _, other := range t.limits {
		if l.key.identity == "" || other.key.identity != l.key.identity || other.kind != l.kind || !slices.Equal(other.key.parts, l.key.parts) {
			continue
		}
		if other.amount == l.amount && other.starts == l.starts && max(other.cost, 1) == max(l.cost, 1) && slices.Equal(other.statuses, l.statuses) {
			l.counter = other.name
			l.note("It has the counter-key of " + other.origin + ", so they share a count. A request is charged once.")
			return
		}
		rival = other.origin
	}
	if rival != "" {
		t.gap(line, "Azure keeps one count for this counter-key and that of %s; their numbers or conditions differ, so noren keeps two", rival)
	}
}

// problemWith asks the config's own reader, so that its bounds are not repeated
// here. It returns "" for a valid limit.
func (t *translator) problemWith(l limit) string {
	alone := translator{Options: Options{Tier: t.Tier}, limits: []limit{l}}
	_, err := config.Parse("", []byte(alone.render()))
	if invalid, ok := errors.AsType[*config.Invalid](err); ok {
		return invalid.Problems[0].Message
	}
	return ""
}
