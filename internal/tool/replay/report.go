package replay

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/tool/logread"
)

const maxListedKeys = 10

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
	From   time.Time         `json:"from"`
	To     time.Time         `json:"to"`
	Config ConfigReport      `json:"config"`
	Logs   []logread.Summary `json:"logs"`
	Limits []RuleReport      `json:"limits"`
	Notes  []string          `json:"notes,omitempty"`

	// Skips are those of all the logs.
	Skips []logread.Skip `json:"skipped_lines,omitempty"`

	timeline timeline
}

// A ConfigReport names the config, and tells it from other versions of the same file.
type ConfigReport struct {
	File   string `json:"file"`
	Digest string `json:"digest,omitempty"`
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
	Plans        []PlanReport `json:"plans,omitempty"`
	Top          []KeyReport  `json:"top"`     // all that were refused, the most refused first
	Closest      []KeyReport  `json:"closest"` // of the others, those with the highest peaks
	Notes        []string     `json:"notes,omitempty"`

	keysByShare [len(shareBounds) + 1]int64 // of those that were not refused
}

// A PlanReport is what a rule would have done to the callers of one plan.
type PlanReport struct {
	Name         string `json:"name"`
	Allows       string `json:"allows"`
	Requests     int64  `json:"requests"`
	Rejected     int64  `json:"rejected"`
	Keys         int    `json:"keys"`
	KeysRejected int    `json:"keys_rejected"`
}

// A KeyReport is what became of one key's requests.
type KeyReport struct {
	Key      string `json:"key"`
	Plan     string `json:"plan,omitempty"`
	Keyless  bool   `json:"keyless,omitempty"` // Key is an address that was refused for lack of one
	Requests int64  `json:"requests"`
	Rejected int64  `json:"rejected"`

	// Peak is the most that it had used of its Allowance.
	Peak      int64 `json:"peak"`
	Allowance int64 `json:"allowance"`

	Path          string    `json:"path,omitempty"` // of its first refusal
	FirstRejected time.Time `json:"first_rejected,omitzero"`
	LastRejected  time.Time `json:"last_rejected,omitzero"`

	rule *rule.Rule
}

func (s *statistics) report(logs []logread.Summary, evictions int64) *Report {
	shown, strays := s.timeline.withoutStrays(s.counts.total())
	report := &Report{
		Requests: s.counts.total(),
		Counts:   s.counts,
		From:     shown.buckets[0].first.UTC(),
		To:       shown.buckets[len(shown.buckets)-1].last.UTC(),
		Config:   describeConfig(s.config),
		Logs:     logs,
		Limits:   []RuleReport{},
		Notes:    slices.Concat(s.generalNotes(evictions), strayNotes(strays)),
		timeline: shown,
	}
	for _, log := range logs {
		report.Skips = append(report.Skips, log.Skipped...)
	}
	for _, skip := range report.Skips {
		report.Skipped += skip.Lines
	}
	for i := range s.byRule {
		report.Limits = append(report.Limits, s.ruleReport(&s.byRule[i]))
	}
	return report
}

func strayNotes(strays []bucket) notes {
	if len(strays) == 0 {
		return nil
	}
	var requests int64
	for _, b := range strays {
		requests += b.total()
	}
	return notes{english.Sprintf("The span and the charts leave out %s dated far from the rest, such as %s. The figures include all.",
		requestCount(requests), strays[0].first.UTC().Format(time.DateOnly))}
}

// describeConfig digests the config's file together with those that it names.
func describeConfig(c *config.Config) ConfigReport {
	if len(c.Files) == 0 {
		return ConfigReport{}
	}
	described := ConfigReport{File: c.Files[0].Path}
	var all []byte
	for _, file := range c.Files {
		info, err := os.Stat(file.Path)
		if err != nil || !info.Mode().IsRegular() { // a pipe cannot be read again
			return described
		}
		content, err := os.ReadFile(file.Path)
		if err != nil {
			return described
		}
		all = append(all, content...)
	}
	described.Digest = key.ShowDigest(sha256.Sum256(all))
	return described
}

func (s *statistics) ruleReport(stats *ruleStatistics) RuleReport {
	report := RuleReport{
		Name:     stats.rule.Name,
		Allows:   config.Summarize(s.config.Limits[stats.rule.Index()]),
		Requests: stats.requests,
		Delayed:  stats.Delayed,
		Rejected: stats.Rejected,
		Keys:     len(stats.keys),
		Notes:    s.ruleNotes(stats),
	}
	var refused, others []*keyStatistics
	for _, k := range stats.keys {
		if k.plan != nil {
			k.plan.addKey(k)
		}
		if k.refusals != nil {
			refused = append(refused, k)
			continue
		}
		others = append(others, k)
		column, _ := slices.BinarySearch(shareBounds[:], k.share())
		report.keysByShare[column]++
	}
	slices.SortFunc(refused, func(a, b *keyStatistics) int {
		return cmp.Or(cmp.Compare(b.refusals.count, a.refusals.count), cmp.Compare(a.shown, b.shown))
	})
	slices.SortFunc(others, func(a, b *keyStatistics) int {
		return cmp.Or(cmp.Compare(b.share(), a.share()), cmp.Compare(a.shown, b.shown))
	})
	report.KeysRejected = len(refused)
	report.Top = keyReports(stats.rule, refused)
	report.Closest = keyReports(stats.rule, others[:min(len(others), maxListedKeys)])
	for _, name := range slices.Sorted(maps.Keys(stats.plans)) {
		report.Plans = append(report.Plans, *stats.plans[name])
	}
	return report
}

func (p *PlanReport) addKey(k *keyStatistics) {
	p.Keys++
	if k.refusals != nil {
		p.KeysRejected++
	}
}

func keyReports(r *rule.Rule, keys []*keyStatistics) []KeyReport {
	reports := make([]KeyReport, len(keys))
	for i, k := range keys {
		report := KeyReport{Key: k.shown, Requests: k.requests, Peak: k.peak, Allowance: k.allowance, rule: r}
		if k.plan != nil {
			report.Plan = k.plan.Name
		}
		if k.refusals != nil {
			report.Keyless = k.refusals.isKeyless
			report.Rejected = k.refusals.count
			report.Path = k.refusals.path
			report.FirstRejected = k.refusals.first.UTC()
			report.LastRejected = k.refusals.last.UTC()
		}
		reports[i] = report
	}
	return reports
}
