package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// Summarize says whom a rule counts, and what its own limit allows.
func Summarize(l *rule.Rule) string { return l.Key.Describe() + ": " + Allows(l, l.Limit) }

// Allows says what one of a rule's limits allows. Nil is unlimited.
func Allows(l *rule.Rule, numbers *noren.Limit) string {
	text := briefly(l, numbers)
	if numbers != nil && numbers.Rate > 0 && l.Cost.Amount > l.Resolve(numbers).Burst+numbers.Queue {
		return text + ", which is less than a request counts as, so none passes"
	}
	if numbers != nil && numbers.Rate > 0 && l.Kind == rule.Rate {
		text += " (" + strings.ReplaceAll(numbers.Resolved().Algorithm.String(), "_", " ") + ")"
	}
	return text
}

func briefly(l *rule.Rule, numbers *noren.Limit) string {
	if numbers == nil {
		return "unlimited"
	}
	n := l.Resolve(numbers)
	amount, window := Plural(n.Rate, "request"), strings.TrimPrefix(describeDuration(n.Per), "1 ")
	if l.Kind == rule.Bandwidth {
		amount = describeSize(n.Rate)
	} else if l.Cost.Amount != 1 || l.Cost.FromResponse() {
		amount = Plural(n.Rate, "unit")
	}
	switch {
	case n.Rate == 0:
		return "no requests at all"
	case n.Algorithm == noren.Concurrency:
		return amount + " at a time"
	case n.Algorithm == noren.Quota:
		return amount + " " + describePeriod(n.Period)
	case n.Algorithm == noren.SlidingWindow:
		return amount + " in any " + window
	case n.Algorithm == noren.FixedWindow:
		return amount + " every " + window + " by the clock"
	case n.Algorithm == noren.TokenBucket:
		return english.Sprintf("%s every %s, up to %d at once", amount, window, n.Burst)
	default:
		return english.Sprintf("%s every %s; %d at once, and %d more may wait", amount, window, n.Burst, n.Queue)
	}
}

func describePeriod(p *noren.Period) string {
	var length string
	switch {
	case p.IsLifetime():
		return "in all"
	case p.Months == 12:
		length = "year"
	case p.Months > 0:
		length = Plural(int64(p.Months), "month")
	case p.Days > 0 && p.Days%7 == 0:
		length = Plural(int64(p.Days/7), "week")
	case p.Days > 0:
		length = Plural(int64(p.Days), "day")
	default:
		length = describeDuration(p.Every)
	}
	return "each " + strings.TrimPrefix(length, "1 ")
}

func describeSize(bytes int64) string {
	for _, unit := range []struct {
		size int64
		name string
	}{{1e12, "TB"}, {1 << 40, "TiB"}, {1e9, "GB"}, {1 << 30, "GiB"}, {1e6, "MB"}, {1 << 20, "MiB"}, {1e3, "KB"}, {1 << 10, "KiB"}} {
		if bytes%unit.size == 0 {
			return english.Sprintf("%d %s", bytes/unit.size, unit.name)
		}
	}
	return Plural(bytes, "byte")
}

type table [][]string

// planTable has a row for each limit that callers can meet, and a column for
// each plan. The last column is for callers with no plan, or another.
func (c *Config) planTable() table {
	named := map[string]bool{}
	for _, limit := range c.Limits {
		for plan := range limit.ByPlan {
			named[plan] = true
		}
		for _, condition := range slices.Concat(limit.Match, limit.Except) {
			for _, plan := range condition.Plans {
				named[plan] = true
			}
		}
	}
	for _, client := range c.Clients {
		named[client.Plan] = true // so that a misspelt plan shows
	}
	delete(named, "")
	plans := append(slices.Sorted(maps.Keys(named)), "")

	t := table{slices.Concat([]string{"Limit"}, plans)}
	t[0][len(plans)] = "any other plan"
	if len(plans) == 1 {
		t[0][1] = "Allowance"
	}
	for _, limit := range c.published() {
		row := []string{limit.Name}
		for _, plan := range plans {
			row = append(row, forPlan(limit, plan))
		}
		t = append(t, row)
	}
	return t
}

func (c *Config) published() []*rule.Rule {
	return slices.DeleteFunc(slices.Clone(c.Limits), func(l *rule.Rule) bool { return l.DryRun || l.Key.Has(key.Global) })
}

func forPlan(l *rule.Rule, plan string) string {
	numbers, own := l.ByPlan[plan]
	if !own {
		numbers = l.Limit
	}
	covered := len(l.Match) == 0 || slices.ContainsFunc(l.Match, func(c match.Condition) bool {
		return len(c.Plans) == 0 || slices.Contains(c.Plans, plan)
	})
	exempt := slices.ContainsFunc(l.Except, func(c match.Condition) bool {
		return slices.Contains(c.Plans, plan) && reflect.DeepEqual(c, match.Condition{Plans: c.Plans})
	})
	keyless := plan == identity.Anonymous && slices.ContainsFunc(l.Key, key.Part.FromCredentials)
	switch {
	case !covered || exempt || keyless && l.OnMissingKey == rule.Skip:
		return briefly(l, nil)
	case keyless && l.OnMissingKey == rule.Reject:
		return "needs credentials"
	default:
		return briefly(l, numbers)
	}
}

// terse makes the table fit a terminal.
var terse = strings.NewReplacer(" requests in any ", "/", " request in any ", "/", " requests each ", "/", " request each ", "/",
	" requests every ", "/", " request every ", "/", " each ", "/")

func (t table) aligned() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range t {
		_, _ = fmt.Fprintln(w, terse.Replace(strings.Join(row, "\t")))
	}
	_ = w.Flush()
	return text.String()
}

var markdownText = strings.NewReplacer(
	`\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`, "`", "\\`", "[", `\[`, "~", `\~`, "<", "&lt;", "&", "&amp;", "\n", " ")

// Markdown returns a table of the limits to publish to callers. It leaves out
// dry runs, global limits, exceptions, and anything about single clients.
func (c *Config) Markdown() string {
	t := c.planTable()
	t[0] = slices.Insert(t[0], 1, "Counted for", "Applies to")
	for i, limit := range c.published() {
		t[i+1] = slices.Insert(t[i+1], 1, limit.Key.Describe(), describePublicly(limit.Match))
	}
	var text strings.Builder
	for i, row := range t {
		for _, cell := range row {
			text.WriteString("| " + markdownText.Replace(cell) + " ")
		}
		if text.WriteString("|\n"); i == 0 {
			text.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return text.String()
}

func describePublicly(conditions match.Conditions) string {
	var public match.Conditions
	for _, c := range conditions {
		shown := match.Condition{Paths: c.Paths, PathRegexes: c.PathRegexes, Methods: c.Methods, Hosts: c.Hosts, Routes: c.Routes}
		if describeConditions(match.Conditions{shown}) != "" {
			public = append(public, shown)
		} else if len(c.Headers)+len(c.Networks)+len(c.Clients) > 0 {
			return "some requests"
		}
	}
	if len(public) < max(1, len(conditions)) {
		return "all requests"
	}
	return describeConditions(public)
}
