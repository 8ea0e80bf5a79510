package accesslog

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"
)

// Diagnostics is the log for the operator, beside the one of requests.
type Diagnostics struct {
	*slog.Logger
	warned sync.Map // by message, the time.Time of the last warning
}

// NewDiagnostics returns a log that writes to w, which should not block.
func NewDiagnostics(w io.Writer) *Diagnostics {
	return &Diagnostics{Logger: slog.New(slog.NewTextHandler(w, nil))}
}

// Trouble warns of something that may go on happening, at most once in ten
// seconds. The message must be one of few: it cannot hold a caller's text.
func (d *Diagnostics) Trouble(message string, attrs ...slog.Attr) {
	last, _ := d.warned.Load(message)
	if at, ok := last.(time.Time); ok && time.Since(at) < 10*time.Second {
		return
	}
	d.warned.Store(message, time.Now())
	d.LogAttrs(context.Background(), slog.LevelWarn, message, attrs...)
}

// Uncounted warns that a request could not be decided.
func (d *Diagnostics) Uncounted(cause error) {
	d.Trouble("Requests get 503 because they cannot be counted.", slog.Any("cause", cause))
}

// Unsettled warns that a request's outcome did not reach the store.
func (d *Diagnostics) Unsettled(cause error) {
	d.Trouble("A request's charges could not be settled.", slog.Any("cause", cause))
}

// Uncosted warns that a limit had to keep its estimate.
func (d *Diagnostics) Uncosted(limit string) {
	d.Trouble("A response did not tell its cost, so the limit " + limit + " charged its estimate.")
}
