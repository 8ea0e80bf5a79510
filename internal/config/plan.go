package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
)

// Plans are the plans that the limits and routes of a config name.
type Plans []planSpelling

// Has reports whether name is one of them.
func (p Plans) Has(name string) bool {
	return slices.ContainsFunc(p, func(plan planSpelling) bool { return plan.name == name })
}

// LikelyMeant returns the plan that another name is probably a slip for, or "".
func (p Plans) LikelyMeant(name string) string {
	if i := slices.IndexFunc(p, spellPlan(name).resembles); i >= 0 {
		return p[i].name
	}
	return ""
}

// A planUse is all that a config says about one plan's name.
type planUse struct {
	planSpelling
	first    value // where it first stands; absent for anonymous, which is built in
	mentions int
	held     bool // by a client

	// lists are the plans settings and the conditions that name it, by rising number.
	lists []int
}

func (u *planUse) inRules() bool { return len(u.lists) > 0 }

// confirmed reports whether both a client and a rule have the name, as a slip
// seldom does.
func (u *planUse) confirmed() bool { return u.held && u.inRules() }

// planUses collects the plans' names while a config is read.
type planUses struct {
	byName  map[string]*planUse
	inOrder []*planUse
	lists   int
}

func newPlanUses() *planUses {
	anonymous := &planUse{planSpelling: spellPlan(identity.Anonymous), held: true}
	return &planUses{byName: map[string]*planUse{identity.Anonymous: anonymous}, inOrder: []*planUse{anonymous}}
}

func (p *planUses) mention(plan string, at value) *planUse {
	use := p.byName[plan]
	if use == nil {
		use = &planUse{planSpelling: spellPlan(plan), first: at}
		p.byName[plan] = use
		p.inOrder = append(p.inOrder, use)
	}
	use.mentions++
	return use
}

// startList begins a limit's plans, or those of a condition.
func (p *planUses) startList() { p.lists++ }

// addToList notes that the list being read names plan.
func (p *planUses) addToList(plan string, at value) {
	use := p.mention(plan, at)
	use.lists = append(use.lists, p.lists)
}

// readClientPlan returns "" for a client without a plan.
func (r *reader) readClientPlan(v value) (plan string) {
	if set(&plan, v, parsePlan) {
		r.planUses.mention(plan, v).held = true
	}
	return plan
}

// readPlanCondition reads the plan field of a match or an except.
func (r *reader) readPlanCondition(v value) []string {
	plans := someOf(v, r.parsePlanName)
	r.planUses.startList()
	for _, plan := range plans {
		r.planUses.addToList(plan, v)
	}
	return plans
}

// readPlanNumbers reads a limit's plans. One given as "default" is only declared.
func (r *reader) readPlanNumbers(limit *rule.Rule, v value) {
	r.planUses.startList()
	for _, entry := range v.entries(identity.FoldPlan) {
		plan, err := r.parsePlanName(entry.label)
		if err != nil {
			entry.failf("plan %q: %v", entry.label, err)
			continue
		}
		r.planUses.addToList(plan, entry)
		if !saysDefault(entry) {
			limit.ByPlan[plan] = readOtherNumbers(entry, limit.Kind, limit.Limit)
		}
	}
}

func saysDefault(v value) bool {
	if !v.isText() {
		return false
	}
	text, _ := v.text()
	return foldName(text) == "default"
}

func parsePlan(text string) (string, error) { return parseLabel(identity.FoldPlan(text)) }

// parsePlanName is parsePlan for a rule, which needs callers that can have the plan.
func (r *reader) parsePlanName(text string) (string, error) {
	plan, err := parsePlan(text)
	switch {
	case plan == identity.Anonymous || r.knowsPlans():
		return plan, err
	case spellPlan(plan).resembles(spellPlan(identity.Anonymous)):
		return "", fmt.Errorf("did you mean %q?", identity.Anonymous)
	default:
		return "", errors.New("nobody can have this plan without clients, client_lookup or jwt.plan_claim")
	}
}

// checkPlans reports each name that is probably a slip for another. Names that
// only clients have are not compared with each other: all get the default numbers.
func (r *reader) checkPlans() {
	var meaningful []*planUse
	for _, use := range r.planUses.inOrder {
		if use.inRules() {
			r.Plans = append(r.Plans, use.planSpelling)
		}
		if use.inRules() || use.name == identity.Anonymous {
			meaningful = append(meaningful, use)
		}
	}

	for _, use := range r.planUses.inOrder {
		for _, other := range meaningful {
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
