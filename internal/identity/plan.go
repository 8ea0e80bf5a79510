package identity

import "strings"

// Anonymous is the plan of a caller with no identity.
const Anonymous = "anonymous"

// FoldPlan returns the form in which plans' names are kept and compared.
func FoldPlan(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// Plans relate what a lookup or a token says to the plans that the rules name.
type Plans struct {
	// Has reports whether the rules name a plan.
	Has func(plan string) bool

	// OnUnknown is called for a plan that the rules do not name. Its caller gets the
	// default limits.
	OnUnknown func(plan string)
}

// Read returns name as a plan, even if the rules do not know it.
func (p Plans) Read(name string) string {
	plan := FoldPlan(name)
	if plan != "" && !p.Has(plan) {
		p.OnUnknown(plan)
	}
	return plan
}

// FirstKnown picks a plan from a list of groups or roles, most of which are not
// plans. It returns "" if the rules know none of them.
func (p Plans) FirstKnown(names []string) string {
	for _, name := range names {
		if plan := FoldPlan(name); p.Has(plan) {
			return plan
		}
	}
	for _, name := range names {
		p.OnUnknown(FoldPlan(name))
	}
	return ""
}
