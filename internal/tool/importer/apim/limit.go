package apim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/rule"
)

// maxLimits is the most that a config may have.
const maxLimits = 1000

// A limit is one entry of the config's limits.
type limit struct {
	policyKind
	origin string   // FILE:LINE
	notes  []string // written as comments

	name        string
	counter     string // the name of the limit whose count it shares, if any
	key         counterKey
	kind        rule.Kind
	amount      string // such as "100/1m"
	starts      string
	path        string // a placeholder for the user to replace
	cost        int64  // 0 means the default of 1
	statuses    []string
	headerNames []string // entries of a YAML map
}

// addNote never appends in place, because copies of a limit share their notes' array.
func (l *limit) addNote(text string) { l.notes = append(slices.Clip(l.notes), text) }

// withAmount returns a copy of the limit that has this kind and amount.
func (l *limit) withAmount(kind rule.Kind, amount string) limit {
	copied := *l
	copied.kind = kind
	copied.amount = amount
	return copied
}

// sharesAzureCounter reports whether Azure would keep one count for both limits.
func (l *limit) sharesAzureCounter(other *limit) bool {
	return l.key.signature != "" &&
		l.key.signature == other.key.signature &&
		l.kind == other.kind &&
		slices.Equal(l.key.parts, other.key.parts)
}

// countsAlike reports whether the limits agree closely enough for noren to keep one count.
func (l *limit) countsAlike(other *limit) bool {
	return l.amount == other.amount &&
		l.starts == other.starts &&
		max(l.cost, 1) == max(other.cost, 1) &&
		slices.Equal(l.statuses, other.statuses)
}

// addLimit adds the limit that source describes to the config, or reports why it cannot.
func (t *translator) addLimit(l limit, source *element) {
	if len(t.limits) == maxLimits {
		t.addGap(source.line, "<%s> is left out: a config holds at most %d limits", source.name, maxLimits)
		return
	}
	if problem := t.problemWith(l); problem != "" {
		t.addGap(source.line, "the %s of <%s> is left out: %s", l.kind, source.name, problem)
		return
	}
	l.name = t.uniqueName(l.name)
	if l.key.needsJWT() && !t.anyKeyNeedsJWT() {
		t.addGap(source.line, "noren counts only tokens that it has verified; put your issuer's jwks_url under jwt")
	}
	t.shareCounter(&l, source.line)
	t.limits = append(t.limits, l)
}

// uniqueName adds ".2", ".3" and so on to a name that is taken. No other name has a
// dot, so the result is free.
func (t *translator) uniqueName(name string) string {
	t.nameUses[name]++
	if uses := t.nameUses[name]; uses > 1 {
		return fmt.Sprintf("%s.%d", name, uses)
	}
	return name
}

func (t *translator) anyKeyNeedsJWT() bool {
	return slices.ContainsFunc(t.limits, func(l limit) bool { return l.key.needsJWT() })
}

func (t *translator) anyKeyHasPart(prefix string) bool {
	return slices.ContainsFunc(t.limits, func(l limit) bool { return l.key.hasPart(prefix) })
}

// shareCounter follows Azure in keeping one count for each value of a key,
// whichever policy names it.
func (t *translator) shareCounter(l *limit, line int) {
	conflictingOrigin := ""
	for i := range t.limits {
		other := &t.limits[i]
		if !l.sharesAzureCounter(other) {
			continue
		}
		if l.countsAlike(other) {
			l.counter = other.name
			l.addNote("It has the counter-key of " + other.origin + ", so they share a count. A request is charged once.")
			return
		}
		conflictingOrigin = other.origin
	}
	if conflictingOrigin != "" {
		t.addGap(line, "Azure keeps one count for this counter-key and that of %s; their numbers or conditions differ, so noren keeps two", conflictingOrigin)
	}
}

// problemWith returns why a limit is invalid, or "". It parses a config that has only
// this limit, so that the config's bounds are not repeated here.
func (t *translator) problemWith(l limit) string {
	alone := translator{Options: Options{Tier: t.Tier}, limits: []limit{l}}
	_, err := config.Parse("", []byte(alone.render()))
	if invalid, ok := errors.AsType[*config.Invalid](err); ok {
		return invalid.Problems[0].Message
	}
	return ""
}
