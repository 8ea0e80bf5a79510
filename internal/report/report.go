// Package report presents rows of usage: it chooses them by period, and writes them as
// JSON and CSV.
package report

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/records"
	"github.com/noren/noren/internal/usage"
)

// A Line is what one key has used in one period.
type Line struct {
	Key       string     `json:"key"`
	Plan      string     `json:"plan"`
	Start     *time.Time `json:"start"` // both are nil for a lifetime
	End       *time.Time `json:"end"`
	Limit     *int64     `json:"limit"` // nil for unlimited
	Granted   int64      `json:"granted"`
	Used      int64      `json:"used"`
	Overage   int64      `json:"overage"`
	Unsettled int64      `json:"unsettled"`
	Final     bool       `json:"final"`

	// Currency is set if the amounts are millionths of it.
	Currency money.Currency `json:"currency,omitempty"`
}

// LineOf returns a row as it stands at a time.
func LineOf(row *usage.Row, now time.Time, currency money.Currency) Line {
	line := Line{
		Key:       row.Key,
		Plan:      row.Plan,
		Granted:   row.Granted + row.Forgiven,
		Used:      row.Used,
		Overage:   row.Overage,
		Unsettled: row.Unsettled,
		Final:     row.IsFinal(now.UnixMicro()),
		Currency:  currency,
	}
	if !row.IsLifetime() {
		line.Start = new(time.UnixMicro(row.Start).UTC())
		line.End = new(time.UnixMicro(row.End).UTC())
	}
	if row.Limit != usage.Unlimited {
		line.Limit = new(row.Limit)
	}
	return line
}

// A Query asks for one limit's report.
type Query struct {
	Counters []Counter
	Period   Period
	Now      time.Time
}

// A Counter is where a store keeps a limit's rows.
type Counter struct {
	Name     string // as the limit's ops name it
	Currency money.Currency
}

// Run returns the lines in the order of their keys. It is never nil, which JSON would
// write as null.
func (q *Query) Run(ctx context.Context, store records.Usage) ([]Line, error) {
	lines := []Line{}
	for _, counter := range q.Counters {
		err := store.Rows(ctx, counter.Name, q.Period.from, q.Period.to, func(row usage.Row) {
			if row.IsWorthReporting(q.Now.UnixMicro()) && q.Period.selects(&row.Period) {
				lines = append(lines, LineOf(&row, q.Now, counter.Currency))
			}
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(lines, func(a, b Line) int {
		if a.Key != b.Key {
			return cmp.Compare(a.Key, b.Key)
		}
		return cmp.Or(orZero(a.Start).Compare(orZero(b.Start)), cmp.Compare(a.Plan, b.Plan), orZero(a.End).Compare(orZero(b.End)))
	})
	return lines, nil
}

func orZero(t *time.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return *t
}

// SortFullestFirst orders lines by the share of their allowance that is used. Unlimited
// keys come last, the busiest first.
func SortFullestFirst(lines []Line) {
	slices.SortStableFunc(lines, func(a, b Line) int {
		return cmp.Or(cmp.Compare(b.fullness(), a.fullness()), cmp.Compare(b.Used, a.Used))
	})
}

func (l *Line) fullness() float64 {
	if l.Limit == nil {
		return -1
	}
	return float64(l.Used+l.Unsettled) / float64(max(1, *l.Limit+l.Granted))
}
