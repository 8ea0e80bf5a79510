package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/observe/monitor"
	"github.com/noren/noren/internal/rule"
)

const (
	maxListedKeys     = 10
	maxListedKeyRunes = 120
)

// A limitStatus is what one rule does, and what it has lately done.
type limitStatus struct {
	monitor.Activity
	Name   string    `json:"name"`
	Kind   rule.Kind `json:"kind"`
	Parts  []string  `json:"parts"` // of its key
	Plans  []string  `json:"plans"` // that have numbers of their own
	DryRun bool      `json:"dry_run"`

	// These are in words.
	Allows   string   `json:"allows"`
	Scope    []string `json:"scope"`
	InOutage string   `json:"in_outage,omitempty"` // only on Redis

	Grantable bool `json:"grantable"`
	Reported  bool `json:"reported"`

	Top []listedKey `json:"top"`
}

type listedKey struct {
	Key      string `json:"key"`
	Ref      string `json:"ref,omitempty"`
	Keyless  bool   `json:"keyless,omitempty"` // Key is the address of requests that were refused for lack of one
	Requests int64  `json:"requests"`
	Refused  int64  `json:"refused"`
}

func (h *Handler) limitStatus(s *Settings, r *rule.Rule) limitStatus {
	keepsRecords := s.Config.Store.KeepsRecords()
	status := limitStatus{
		Activity:  s.Observer.Activity(r),
		Name:      r.Name,
		Kind:      r.Kind,
		Plans:     slices.AppendSeq([]string{}, maps.Keys(r.ByPlan)),
		DryRun:    r.DryRun,
		Allows:    config.Summarize(r),
		Scope:     config.DescribeScope(r),
		Grantable: keepsRecords && r.HasAccounts(),
		Reported:  keepsRecords && r.IsReported(),
		Top:       h.listKeys(r, s.Observer.TopKeys(r)),
	}
	slices.Sort(status.Plans)
	for _, part := range r.Key {
		status.Parts = append(status.Parts, part.String())
	}
	if s.Config.Store.Redis != nil {
		status.InOutage = describeOutage(s.Config, r, status.Plans)
	}
	return status
}

// describeOutage also names the plans that fare otherwise, as one with endless overage does.
func describeOutage(c *config.Config, r *rule.Rule, plans []string) string {
	if r.Limit.Scope != noren.Shared {
		return "it works as usual, since each gateway counts by itself"
	}
	usual := c.DescribeOutage(r)
	clauses := []string{usual}
	for _, plan := range plans {
		onPlan := *r
		onPlan.Limit = r.ByPlan[plan]
		if onPlan.Limit == nil {
			continue // an unlimited plan is not under the limit at all
		}
		if own := c.DescribeOutage(&onPlan); own != usual {
			clauses = append(clauses, fmt.Sprintf("on plan %s, %s", plan, own))
		}
	}
	return strings.Join(clauses, "; ")
}

// listKeys never returns nil, which JSON would write as null.
func (h *Handler) listKeys(r *rule.Rule, tracked []monitor.TopKey) []listedKey {
	listed := []listedKey{}
	for _, top := range tracked[:min(len(tracked), maxListedKeys)] {
		row := listedKey{Key: shorten(top.Value.Shown), Keyless: top.Keyless, Requests: top.Requests, Refused: top.Refused}
		if !top.Keyless {
			row.Ref = h.refs.ofTopKey(r, &top)
		}
		listed = append(listed, row)
	}
	return listed
}

func shorten(text string) string {
	short := fmt.Sprintf("%.*s", maxListedKeyRunes, text)
	if short == text {
		return text
	}
	return short + "…"
}
