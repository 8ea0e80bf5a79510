package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/money"
)

// Columns are the names of a line's fields.
var Columns = []string{"key", "plan", "start", "end", "limit", "granted", "used", "overage", "unsettled", "final"}

// WriteCSV writes money as a decimal number, which is what a spreadsheet expects.
func WriteCSV(w io.Writer, lines []Line) error {
	out := csv.NewWriter(w)
	_ = out.Write(Columns) // out keeps the first error
	for i := range lines {
		l := &lines[i]
		limit := ""
		if l.Limit != nil {
			limit = l.number(*l.Limit)
		}
		_ = out.Write([]string{
			asText(l.Key), asText(l.Plan), FormatTime(l.Start), FormatTime(l.End), limit,
			l.number(l.Granted), l.number(l.Used), l.number(l.Overage), l.number(l.Unsettled), strconv.FormatBool(l.Final),
		})
	}
	out.Flush()
	return out.Error()
}

func (l *Line) number(amount int64) string {
	if l.Currency == "" {
		return strconv.FormatInt(amount, 10)
	}
	return fmt.Sprintf("%d.%06d", amount/money.Unit, amount%money.Unit)
}

// FormatTime returns "" for nil.
func FormatTime(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}

// asText keeps a spreadsheet from running a name as a formula. Some split a line at
// semicolons, which makes more cells of one name.
func asText(name string) string {
	cells := strings.Split(name, ";")
	for i, cell := range cells {
		if strings.IndexAny(strings.TrimLeft(cell, ` "`), "=+-@") == 0 {
			cells[i] = "'" + cell
		}
	}
	return strings.Join(cells, ";")
}
