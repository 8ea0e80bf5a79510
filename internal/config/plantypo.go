package config

import (
	"fmt"
	"slices"

	"github.com/noren/noren/internal/identity"
)

// A planUse is all that a config says about one plan's name.
type planUse struct {
	planSpelling
	first        value // its first mention; absent for anonymous, which is built in
	mentions     int
	heldByClient bool

	// lists are the IDs of the lists of plans that name it, in rising order. Such a
	// list is a rule's plans, or the plan field of a condition.
	lists []int
}

func (u *planUse) namedByRule() bool { return len(u.lists) > 0 }

// confirmed reports whether both a client and a rule have the name, as a typo
// seldom does.
func (u *planUse) confirmed() bool { return u.heldByClient && u.namedByRule() }

// planUses collects the plans' names while a config is read.
type planUses struct {
	byName      map[string]*planUse
	inOrder     []*planUse
	currentList int // the ID of the list that is being read
}

func newPlanUses() *planUses {
	anonymous := &planUse{planSpelling: newPlanSpelling(identity.Anonymous), heldByClient: true}
	return &planUses{
		byName:  map[string]*planUse{identity.Anonymous: anonymous},
		inOrder: []*planUse{anonymous},
	}
}

// mention notes that the config names plan at a value.
func (p *planUses) mention(plan string, at value) *planUse {
	use := p.byName[plan]
	if use == nil {
		use = &planUse{planSpelling: newPlanSpelling(plan), first: at}
		p.byName[plan] = use
		p.inOrder = append(p.inOrder, use)
	}
	use.mentions++
	return use
}

// startList begins a rule's plans, or those of a condition.
func (p *planUses) startList() { p.currentList++ }

// addToList notes that the list being read names plan.
func (p *planUses) addToList(plan string, at value) {
	use := p.mention(plan, at)
	use.lists = append(use.lists, p.currentList)
}

// checkPlans reports each name that is probably a typo of another. Names that
// only clients have are not compared with each other: all get the default limit.
func (rd *reader) checkPlans() {
	var candidates []*planUse
	for _, use := range rd.planUses.inOrder {
		if use.namedByRule() {
			rd.Plans = append(rd.Plans, use.planSpelling)
		}
		if use.namedByRule() || use.name == identity.Anonymous {
			candidates = append(candidates, use)
		}
	}

	for _, use := range rd.planUses.inOrder {
		for _, other := range candidates {
			if use == other {
				break // each later one is compared with this in its own turn
			}
			checkPlanPair(other, use)
		}
	}
}

// checkPlanPair blames the less credible of two similar names, or else the later.
func checkPlanPair(earlier, later *planUse) {
	if !earlier.resembles(later.planSpelling) || differOnPurpose(earlier, later) {
		return
	}
	right, wrong := earlier, later
	if earlier.name != identity.Anonymous && moreCredible(later, earlier) {
		right, wrong = later, earlier
	}

	subject := fmt.Sprintf("plan %q", wrong.name)
	if wrong.mentions > 1 {
		subject += fmt.Sprintf(", named %d times", wrong.mentions)
	}
	suggestion := fmt.Sprintf("%q", right.name)
	if right.first.present() {
		suggestion += fmt.Sprintf(", as at %s:%d", right.first.file, right.first.line)
	}
	wrong.first.failf("%s: did you mean %s? If they are two plans, list both under one limit's plans, where %q keeps the limit's numbers",
		subject, suggestion, wrong.name+": default")
}

func differOnPurpose(a, b *planUse) bool {
	listedTogether := slices.ContainsFunc(a.lists, func(list int) bool {
		_, found := slices.BinarySearch(b.lists, list)
		return found
	})
	return listedTogether || (a.confirmed() && b.confirmed())
}

func moreCredible(a, b *planUse) bool {
	switch {
	case a.confirmed() != b.confirmed():
		return a.confirmed()
	case a.common != b.common:
		return a.common
	default:
		return a.mentions > b.mentions
	}
}
