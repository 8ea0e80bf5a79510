package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// A table is a row of headings, and the rows below it.
type table [][]string

// namedPlans returns the plans that rules or clients name, in order.
func (c *Config) namedPlans() []string {
	named := map[string]bool{}
	for _, r := range c.Limits {
		for plan := range r.ByPlan {
			named[plan] = true
		}
		for _, condition := range slices.Concat(r.Match, r.Except) {
			for _, plan := range condition.Plans {
				named[plan] = true
			}
		}
	}
	for _, client := range c.Clients {
		named[client.Plan] = true // so that a misspelt plan shows
	}
	delete(named, "")
	return slices.Sorted(maps.Keys(named))
}

// planTable has a row for each published rule, and a column for each plan. The
// last column is for callers with no plan, or another.
func (c *Config) planTable(plans []string) table {
	lastHeading := "any other plan"
	if len(plans) == 0 {
		lastHeading = "Allowance"
	}
	t := table{slices.Concat([]string{"Limit"}, plans, []string{lastHeading})}
	for _, r := range c.publishedRules() {
		row := []string{r.Name}
		for _, plan := range plans {
			row = append(row, describeForPlan(r, plan))
		}
		row = append(row, describeForPlan(r, ""))
		t = append(t, row)
	}
	return t
}

// publishedRules returns the rules that are enforced on each caller.
func (c *Config) publishedRules() (published []*rule.Rule) {
	for _, r := range c.Limits {
		if !r.DryRun && !r.Key.Has(key.Global) {
			published = append(published, r)
		}
	}
	return published
}

// describeForPlan says what r allows the callers on a plan.
func describeForPlan(r *rule.Rule, plan string) string {
	lacksKey := plan == identity.Anonymous && slices.ContainsFunc(r.Key, key.Part.FromCredentials)
	skipped := lacksKey && r.OnMissingKey == rule.Skip
	if skipped || !appliesToPlan(r, plan) {
		return describeLimit(r, nil)
	}
	if lacksKey && r.OnMissingKey == rule.Reject {
		return "needs credentials"
	}
	if limit, overridden := r.ByPlan[plan]; overridden {
		return describeLimit(r, limit)
	}
	return describeLimit(r, r.Limit)
}

// appliesToPlan reports whether r can cover a request of a caller on the plan.
func appliesToPlan(r *rule.Rule, plan string) bool {
	for _, c := range r.Except {
		testsOnlyPlan := reflect.DeepEqual(c, match.Condition{Plans: c.Plans})
		if testsOnlyPlan && slices.Contains(c.Plans, plan) {
			return false
		}
	}
	for _, c := range r.Match {
		if len(c.Plans) == 0 || slices.Contains(c.Plans, plan) {
			return true
		}
	}
	return len(r.Match) == 0
}

// abbreviations make the table fit a terminal.
var abbreviations = strings.NewReplacer(
	" requests in any ", "/", " request in any ", "/",
	" requests each ", "/", " request each ", "/",
	" requests every ", "/", " request every ", "/",
	" each ", "/",
)

func (t table) aligned() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range t {
		_, _ = fmt.Fprintln(w, abbreviations.Replace(strings.Join(row, "\t")))
	}
	_ = w.Flush()
	return text.String()
}

var markdownEscaper = strings.NewReplacer(
	`\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`, "`", "\\`", "[", `\[`, "~", `\~`, "<", "&lt;", "&", "&amp;", "\n", " ")

// Markdown returns a table of the limits to publish to callers. It leaves out
// dry runs, global limits, exceptions, and anything about single clients.
func (c *Config) Markdown() string {
	t := c.planTable(c.namedPlans())
	t[0] = slices.Insert(t[0], 1, "Counted for", "Applies to")
	for i, r := range c.publishedRules() {
		t[i+1] = slices.Insert(t[i+1], 1, r.Key.Describe(), describePublicly(r.Match))
	}
	return t.markdown()
}

func (t table) markdown() string {
	var text strings.Builder
	for i, row := range t {
		for _, cell := range row {
			text.WriteString("| " + markdownEscaper.Replace(cell) + " ")
		}
		text.WriteString("|\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return text.String()
}

// describePublicly describes conditions without their headers, addresses, clients
// and plans, which are not for callers to see.
func describePublicly(conditions match.Conditions) string {
	var public match.Conditions
	for _, c := range conditions {
		shown := match.Condition{Paths: c.Paths, PathRegexes: c.PathRegexes, Methods: c.Methods, Hosts: c.Hosts, Routes: c.Routes, Models: c.Models}
		if describeCondition(shown) != "" {
			public = append(public, shown)
		} else if len(c.Headers)+len(c.Networks)+len(c.Clients)+len(c.Body) > 0 {
			return "some requests"
		}
	}
	if len(conditions) == 0 || len(public) < len(conditions) {
		return "all requests"
	}
	return describeConditions(public)
}
