package admin

import (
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
	"github.com/noren/noren/internal/report"
)

// NotFinalHeader tells how many of a report's rows are not final.
const NotFinalHeader = "X-Not-Final-Count"

func (h *Handler) serveReport(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	lines, err := h.report(r.Context(), query.Get("limit"), query.Get("period"))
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

func (h *Handler) report(ctx context.Context, limit, period string) ([]report.Line, error) {
	s := h.settings.Load()
	r, err := s.findRule(limit)
	switch {
	case err != nil:
		return nil, err
	case !r.HasAccounts():
		return nil, fmt.Errorf("%s is a %s limit, and usage is kept only for a quota or bandwidth", r.Name, r.Kind)
	case !r.IsReported():
		return nil, fmt.Errorf("%s counts by %s, which callers can make up; usage is kept only for keys made of %s", r.Name, r.Key, config.ReportedKinds)
	case !s.Config.Store.KeepsRecords():
		return nil, errNoRecords
	}

	query := report.Query{Limit: r.Limit.Name, Currency: r.Currency, Now: s.Engine.Now()}
	if query.Period, err = report.ParsePeriod(period, query.Now); err != nil {
		return nil, fmt.Errorf("the period: %w", err)
	}
	lines, err := query.Run(ctx, s.Engine.Options().Usage)
	if err != nil {
		return nil, engine.StoreFailure(err)
	}
	h.log.Info("A report was made.", "limit", r.Name, "period", period, "rows", len(lines))
	return lines, nil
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
