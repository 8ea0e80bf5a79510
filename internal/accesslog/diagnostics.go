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
