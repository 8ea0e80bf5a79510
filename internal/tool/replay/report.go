package replay

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/logread"
)

const maxListedKeys = 10

var english = message.NewPrinter(language.English)

// Counts are requests by what became of them.
type Counts struct {
	Passed   int64 `json:"passed"`
	Delayed  int64 `json:"delayed"`
	Rejected int64 `json:"rejected"`
}

// A Report is what a configuration would have done.
type Report struct {
	Requests int64 `json:"requests"`
	Skipped  int64 `json:"skipped"`
	Counts
	From   time.Time    `json:"from"`
	To     time.Time    `json:"to"`
	Limits []RuleReport `json:"limits"`
	Notes  []string     `json:"notes,omitempty"`

	// Skips are the first of the skipped lines.
	Skips []logread.Skip `json:"skipped_lines,omitempty"`

	timeline timeline
}

// A RuleReport is what one rule would have done. A request that several rules
// refuse counts for each.
type RuleReport struct {
	Name         string       `json:"name"`
	Allows       string       `json:"allows"`
	Requests     int64        `json:"requests"`
	Delayed      int64        `json:"delayed"`
	Rejected     int64        `json:"rejected"`
	Keys         int          `json:"keys"`
	KeysRejected int          `json:"keys_rejected"`
	Top          []*KeyReport `json:"top"` // the most refused
	Notes        []string     `json:"notes,omitempty"`

	amount int64   // what the rule's own limit allows
	peaks  []int64 // one for each key
}

// A KeyReport is what became of one key's requests.
type KeyReport struct {
	Key      string `json:"key"`
	Requests int64  `json:"requests"`
	Rejected int64  `json:"rejected"`
	Path     string `json:"path"` // of its first refusal

	// Peak is the most that it asked for in one window or period.
	Peak int64 `json:"-"`
}

func (s *statistics) report(skips logread.Skips, evictions int64) *Report {
	report := &Report{
		Requests: s.counts.total(),
		Skipped:  skips.Count,
		Counts:   s.counts,
		From:     s.from.UTC(),
		To:       s.to.UTC(),
		Limits:   []RuleReport{},
		Skips:    skips.First,
		timeline: s.timeline,
	}
	if s.malformed > 0 {
		note := english.Sprintf("Of the refused, %d would get 400 for a malformed or ambiguous request, whatever the limits.", s.malformed)
		report.Notes = append(report.Notes, note)
	}
	if evictions > 0 {
		note := english.Sprintf("store.max_memory was full, and %d counters started afresh, as they would in the gateway.", evictions)
		report.Notes = append(report.Notes, note)
	}
	for i, r := range s.config.Limits {
		report.Limits = append(report.Limits, s.ruleReport(r, &s.byRule[i]))
	}
	return report
}

func (s *statistics) ruleReport(r *rule.Rule, stats *ruleStatistics) RuleReport {
	var peaks []int64
	refused := []*KeyReport{}
	for _, k := range stats.keys {
		if k.Peak > 0 {
			peaks = append(peaks, k.Peak)
		}
		if k.Rejected > 0 {
			refused = append(refused, k)
		}
	}
	slices.SortFunc(refused, func(a, b *KeyReport) int {
		return cmp.Or(cmp.Compare(b.Rejected, a.Rejected), cmp.Compare(a.Key, b.Key))
	})
	return RuleReport{
		Name:         r.Name,
		Allows:       config.Summarize(r),
		Requests:     stats.requests,
		Delayed:      stats.Delayed,
		Rejected:     stats.Rejected,
		Keys:         len(stats.keys),
		KeysRejected: len(refused),
		Top:          refused[:min(len(refused), maxListedKeys)],
		Notes:        s.log.notes(r, stats),
		amount:       r.Limit.Rate,
		peaks:        peaks,
	}
}
