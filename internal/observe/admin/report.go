package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/report"
	"github.com/noren/noren/internal/rule"
)

// NotFinalHeader tells how many of a report's rows are not final.
const NotFinalHeader = "X-Not-Final-Count"

func (h *Handler) serveReport(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	lines, err := h.report(r.Context(), query)
	if err == nil {
		lines, err = narrow(lines, query, w.Header())
	}
	if err != nil {
		writeFailure(w, err)
		return
	}
	if query.Get("format") != "csv" {
		writeJSON(w, http.StatusOK, lines)
		return
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": query.Get("limit") + ".csv"}))
	_ = report.WriteCSV(w, lines)
}

func (h *Handler) report(ctx context.Context, asked url.Values) ([]report.Line, error) {
	s := h.settings.Load()
	if !s.Config.Store.KeepsRecords() {
		return nil, errNoRecords
	}
	now := s.Engine.Now()
	period, err := report.ParsePeriod(asked.Get("period"), now)
	if err != nil {
		return nil, fmt.Errorf("the period: %w", err)
	}
	currency := money.Currency(asked.Get("currency"))
	if money.CurrencyOf(string(currency)) != currency {
		return nil, errors.New("the currency is one sign, such as $")
	}

	name := asked.Get("limit")
	r, ruleErr := s.findReportedRule(name)
	query := report.Query{Period: period, Now: now}
	if ruleErr == nil {
		query.Counters = []report.Counter{{Name: r.Limit.Name, Currency: r.Currency}}
	} else {
		query.Counters = formerCounters(name, cmp.Or(currency, s.Config.Currency))
	}
	lines, err := query.Run(ctx, s.Engine.Options().Usage)
	if err != nil {
		return nil, engine.StoreFailure(err)
	}
	if ruleErr != nil && len(lines) == 0 {
		return nil, ruleErr
	}
	h.log.Info("A report was made.", "limit", name, "period", asked.Get("period"), "rows", len(lines))
	return lines, nil
}

func (s *Settings) findReportedRule(name string) (*rule.Rule, error) {
	r, err := s.findRule(name)
	switch {
	case err != nil:
		return nil, err
	case !r.HasAccounts():
		return nil, fmt.Errorf("%s is a %s limit, and usage is kept only for a quota or bandwidth", r.Name, r.Kind)
	case !r.IsReported():
		return nil, fmt.Errorf("%s counts by %s, which callers can make up; usage is kept only for keys made of %s", r.Name, r.Key, config.ReportedKinds)
	default:
		return r, nil
	}
}

// formerCounters returns where a limit that is gone may have left its rows. That depends
// on its unit, which the config no longer tells.
func formerCounters(name string, currency money.Currency) []report.Counter {
	counters := []report.Counter{
		{Name: rule.StoredName(name, rule.Quota, "")},
		{Name: rule.StoredName(name, rule.Bandwidth, "")},
	}
	if currency != "" {
		counters = append(counters, report.Counter{Name: rule.StoredName(name, rule.Quota, currency), Currency: currency})
	}
	return counters
}

func countNotFinal(lines []report.Line) (count int) {
	for i := range lines {
		if !lines[i].Final {
			count++
		}
	}
	return count
}

// narrow applies what a page that shows only some of the lines asks for.
func narrow(lines []report.Line, query url.Values, header http.Header) ([]report.Line, error) {
	if text := strings.ToLower(query.Get("containing")); text != "" {
		lines = slices.DeleteFunc(lines, func(l report.Line) bool { return !strings.Contains(strings.ToLower(l.Key), text) })
	}
	header.Set("X-Total-Count", strconv.Itoa(len(lines)))
	header.Set(NotFinalHeader, strconv.Itoa(countNotFinal(lines)))
	if !query.Has("fullest") {
		return lines, nil
	}
	count, err := strconv.Atoi(query.Get("fullest"))
	if err != nil || count < 1 {
		return nil, errors.New("fullest takes a number of rows")
	}
	report.SortFullestFirst(lines)
	return lines[:min(count, len(lines))], nil
}
