// Package diagnostics is the log of warnings and events for the operator. Requests
// go to the access log instead.
package diagnostics

import (
	"context"
	"io"
	"log"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// warningInterval is the least time between two warnings with the same message.
const warningInterval = 10 * time.Second

// A Log is a logger that can throttle warnings, so that a lasting problem does not flood it.
type Log struct {
	*slog.Logger

	mu       sync.Mutex
	warnedAt map[string]time.Time // by message
}

// New returns a log that writes to w, which should not block.
func New(w io.Writer) *Log {
	return &Log{Logger: slog.New(slog.NewTextHandler(w, nil))}
}

// WarnThrottled warns of something that may go on happening, at most once in ten
// seconds. The log remembers each message, so that must be a fixed text, with
// nothing from a caller in it.
func (l *Log) WarnThrottled(message string, attrs ...slog.Attr) {
	if l.allowWarning(message) {
		l.LogAttrs(context.Background(), slog.LevelWarn, message, attrs...)
	}
}

// allowWarning reports whether message may be logged now, and if so notes that it was.
func (l *Log) allowWarning(message string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.warnedAt[message]) < warningInterval {
		return false
	}
	if l.warnedAt == nil {
		l.warnedAt = map[string]time.Time{}
	}
	l.warnedAt[message] = time.Now()
	return true
}

// WarnError is [Log.WarnThrottled] with a cause that is safe to show whole.
func (l *Log) WarnError(message string, cause error) {
	l.WarnThrottled(message, slog.Any("cause", cause))
}

// Cause returns an error's text as an attribute, cut off at its first quotation mark.
// What follows may quote an HTTP message, and so hold a cookie or a key.
func Cause(text string) slog.Attr {
	text, _, _ = strings.Cut(text, `"`)
	return slog.String("cause", strings.Trim(text, ": \n"))
}

// FromNetHTTP returns a logger for net/http. A line that contains marker is logged as
// warning. Other lines are dropped: they are about single callers, and may quote them.
func (l *Log) FromNetHTTP(marker, warning string) *log.Logger {
	filter := writerFunc(func(line []byte) {
		if _, cause, found := strings.Cut(string(line), marker); found {
			l.WarnThrottled(warning, Cause(cause))
		}
	})
	return log.New(filter, "", 0)
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
