package nginx

import (
	"regexp"
	"slices"

	"github.com/noren/noren/internal/tool/importer"
)

// A fate is what became of a limit_req or limit_conn. One directive can apply in many
// places, and the highest of its fates there counts.
type fate int

const (
	unexplained fate = iota // reported as lost, so that no oversight loses a limit in silence
	idle                    // nginx never applies it
	translated
	lost
)

// limitName also matches a name with stray characters or capitals, which nginx refuses.
var limitName = regexp.MustCompile(`(?i)(^|\W)limit[_-](req|conn)$`)

func (d *directive) isLimit() bool { return limitName.MatchString(d.name) }

// limitsIn returns the limits at any depth of d, or d itself if it is one.
func limitsIn(d *directive) (limits []*directive) {
	if d.isLimit() {
		limits = append(limits, d)
	}
	if d.name == "map" || d.name == "geo" {
		return limits // their entries are data
	}
	for _, child := range d.body {
		limits = append(limits, limitsIn(child)...)
	}
	return limits
}

func (t *translator) settle(limit *directive, f fate) { t.fates[limit] = max(t.fates[limit], f) }

// settleIdle records that nginx itself applies these limits nowhere, unless another place says otherwise.
func (t *translator) settleIdle(limits []*directive) {
	for _, limit := range limits {
		t.settle(limit, idle)
	}
}

// lose reports each of the limits as lost, for the first cause that is found.
func (t *translator) lose(cause string, limits ...*directive) {
	for _, limit := range limits {
		if t.fates[limit] != lost {
			t.settle(limit, lost)
			t.noteInFull(importer.Lost, limit, cause)
		}
	}
}

// tally counts the limits, and names those that nothing else has accounted for.
func (t *translator) tally(root *directive) {
	for _, l := range t.limits {
		for _, source := range l.sources {
			t.settle(source, translated)
		}
	}
	limits := limitsIn(root)
	for _, limit := range limits {
		switch t.fates[limit] {
		case idle:
			t.noteInFull(importer.Remark, limit, "it limits nothing in nginx, because of a return, a deny, another limit or an empty key")
			continue
		case translated:
			t.result.Translated++
		default:
			t.lose("no host and path that noren can match leads to it, or it is misspelt", limit)
		}
		t.result.Found++
	}
	hasUnread := slices.ContainsFunc(t.result.Notes, func(n importer.Note) bool { return n.Kind == importer.Unread })
	if t.result.Found == 0 && !hasUnread {
		t.note(importer.Unread, root, "no limit_req or limit_conn applies to any request; name the files that hold them too")
	}
}
