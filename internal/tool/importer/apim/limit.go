package apim

import (
	"fmt"
	"slices"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/importer"
)

// A limit is one entry of the config's limits.
type limit struct {
	origin string   // FILE:LINE
	notes  []string // written as comments

	name         string
	counter      string // the name of the limit whose count it shares, if any
	key          counterKey
	byKey        bool // the policy names the key, and does not just count subscriptions
	kind         rule.Kind
	amount       string // such as "100/1m"
	starts       string
	selection    importer.Selection
	countsTokens bool
	status       int   // 0 for the default
	cost         int64 // 0 means the default of 1
	statuses     []string
	headerNames  []string // entries of a YAML map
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
		l.countsTokens == other.countsTokens &&
		slices.Equal(l.key.parts, other.key.parts)
}

// countsAlike reports whether the limits agree closely enough for noren to keep one count.
func (l *limit) countsAlike(other *limit) bool {
	return (l.amount == other.amount || l.kind == rule.Concurrency) &&
		l.starts == other.starts &&
		max(l.cost, 1) == max(other.cost, 1) &&
		slices.Equal(l.statuses, other.statuses)
}

// checkLimit leaves the element out if a config cannot hold l, which is one of count limits.
func (p *policyReader) checkLimit(l limit, count int) {
	if len(p.limits)+count > config.MaxLimits {
		p.leaveOut(fmt.Sprintf("a config holds at most %d limits", config.MaxLimits))
	} else if problem := p.problemWith(l); problem != "" {
		p.leaveOut(problem)
	}
}

func (p *policyReader) addLimit(l limit) {
	l.name = p.uniqueName(l.name)
	if l.key.needsJWT() {
		p.differs(importer.Changed, "noren counts only tokens that it has verified; put your issuer's jwks_url and your audience under jwt")
	}
	if l.needsClients() {
		p.differs(importer.Remark, "noren knows only the subscriptions that you list under clients")
	}
	p.shareCounter(&l)
	p.limits = append(p.limits, l)
}

func (l *limit) needsClients() bool {
	return l.key.hasPart("client") || valuesOf(l.selection, "plan") != nil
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

// shareCounter follows Azure in keeping one count for each value of a key,
// whichever policy names it.
func (p *policyReader) shareCounter(l *limit) {
	var conflicting *limit
	for i := range p.limits {
		other := &p.limits[i]
		if !l.sharesAzureCounter(other) {
			continue
		}
		if l.countsAlike(other) {
			l.counter = other.name
			l.addNote("It has the counter-key of " + other.origin + ", so they share a count. A request is charged once.")
			return
		}
		conflicting = other
	}
	if conflicting == nil {
		return
	}
	kind := importer.Changed
	if !l.selection.IsAll() && !conflicting.selection.IsAll() {
		kind = importer.Remark // they are the branches of a <choose>, of which a caller keeps to one
	}
	p.differs(kind, "Azure keeps one count for this key and that of "+conflicting.origin+"; their numbers or conditions differ, so noren keeps two")
}

// problemWith returns why a limit is invalid, or "". It parses a config that has only
// this limit, so that the config's bounds are not repeated here.
func (t *translator) problemWith(l limit) string {
	alone := translator{Options: Options{Tier: t.Tier}, limits: []limit{l}}
	if problems := importer.Problems(alone.render()); problems != nil {
		return problems[0].Message
	}
	return ""
}
