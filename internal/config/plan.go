package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
)

// Plans are the plans that the rules and routes of a config name.
type Plans []planSpelling

// Has reports whether name is one of them.
func (p Plans) Has(name string) bool {
	return slices.ContainsFunc(p, func(plan planSpelling) bool { return plan.name == name })
}

// LikelyMeant returns the plan that another name is probably a typo of, or "".
func (p Plans) LikelyMeant(name string) string {
	if i := slices.IndexFunc(p, newPlanSpelling(name).resembles); i >= 0 {
		return p[i].name
	}
	return ""
}

// readClientPlan returns "" for a client without a plan.
func (rd *reader) readClientPlan(v value) (plan string) {
	if parseInto(&plan, v, parsePlan) {
		use := rd.planUses.mention(plan, v)
		use.heldByClient = true
	}
	return plan
}

// readPlanCondition reads the plan field of a match or an except.
func (rd *reader) readPlanCondition(v value) []string {
	plans := nonEmptyListOf(v, rd.parsePlanName)
	rd.planUses.startList()
	for _, plan := range plans {
		rd.planUses.addToList(plan, v)
	}
	return plans
}

// readPlanLimits reads a rule's plans. One given as "default" keeps the rule's own limit.
func (rd *reader) readPlanLimits(r *rule.Rule, v value) {
	rd.readByPlan(v, func(plan string, entry value) {
		if !saysDefault(entry) {
			r.ByPlan[plan] = rd.readOverride(entry, r, r.Limit)
		}
	})
}

// readByPlan calls read for each entry of a mapping whose name is a valid plan.
func (rd *reader) readByPlan(v value, read func(plan string, entry value)) {
	rd.planUses.startList()
	for _, entry := range v.entries(identity.FoldPlan) {
		plan, err := rd.parsePlanName(entry.label)
		if err != nil {
			entry.failf("plan %q: %v", entry.label, err)
			continue
		}
		rd.planUses.addToList(plan, entry)
		read(plan, entry)
	}
}

func saysDefault(v value) bool {
	if !v.isScalar() {
		return false
	}
	text, _ := v.text()
	return foldName(text) == "default"
}

func parsePlan(text string) (string, error) { return parseClientOrGroupName(identity.FoldPlan(text)) }

// parsePlanName is parsePlan for a rule, which needs callers that can have the plan.
func (rd *reader) parsePlanName(text string) (string, error) {
	plan, err := parsePlan(text)
	switch {
	case plan == identity.Anonymous || rd.canAssignPlans():
		return plan, err
	case newPlanSpelling(plan).resembles(newPlanSpelling(identity.Anonymous)):
		return "", fmt.Errorf("did you mean %q?", identity.Anonymous)
	default:
		return "", errors.New("nobody can have this plan without clients, client_lookup or jwt.plan_claim")
	}
}
