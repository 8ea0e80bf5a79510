package paceproxy

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/noren/noren/pace"
)

// noMemory is the one reason to wait that is the proxy's own.
const noMemory pace.Reason = "other requests' bodies fill the memory"

// A progressLog tells the user which requests wait or fail, and why.
type progressLog struct {
	out    io.Writer
	origin *url.URL

	mu       sync.Mutex
	loggedAt map[waitKind]time.Time
	skipped  int // waits that have not been logged since the last one that was
}

// Waits of the same kind share one line a second.
type waitKind struct {
	reason  pace.Reason
	givenUp bool
}

func newProgressLog(out io.Writer, origin *url.URL) *progressLog {
	return &progressLog{out: out, origin: origin, loggedAt: map[waitKind]time.Time{}}
}

// logWait logs every retry, and each other kind of wait at most once a second.
func (l *progressLog) logWait(wait pace.Wait) {
	l.mu.Lock()
	defer l.mu.Unlock()
	kind := waitKind{reason: wait.Reason, givenUp: wait.GivenUp}
	if wait.Retry == 0 && time.Since(l.loggedAt[kind]) < time.Second {
		l.skipped++
		return
	}
	message := describeWait(wait)
	if l.skipped > 0 {
		message += fmt.Sprintf("; so did %d more", l.skipped)
	}
	l.loggedAt[kind] = time.Now()
	l.skipped = 0
	l.print(wait.Request, message)
}

func describeWait(wait pace.Wait) string {
	verb := "waits"
	if wait.GivenUp {
		verb = "is not sent, as it would wait"
	}
	length := "for other requests"
	if wait.Duration > 0 {
		rounded := wait.Duration.Round(100 * time.Millisecond)
		if rounded == 0 {
			rounded = wait.Duration.Round(time.Millisecond)
		}
		length = rounded.String()
	}
	message := fmt.Sprintf("%s %s: %s", verb, length, wait.Reason)
	if wait.Retry > 0 {
		message += fmt.Sprintf(" (%d, retry %d)", wait.Status, wait.Retry)
	}
	return message
}

func (l *progressLog) logFailure(r *http.Request, err error) {
	cause, _, _ := strings.Cut(err.Error(), `"`) // what follows may quote a cookie
	l.print(r, "failed: "+cause)
}

func (l *progressLog) print(r *http.Request, message string) {
	now := time.Now().Format(time.TimeOnly)
	fmt.Fprintf(l.out, "%s %s %q %s\n", now, r.Method, l.redactedPath(r.URL), message)
}

// secretSegment matches a segment that may be a token: a long one, or one with a colon.
var secretSegment = regexp.MustCompile(`[^/]{24,}|[^/]*:[^/]*`)

// redactedPath returns the caller's part of the path, without whatever may be a secret.
func (l *progressLog) redactedPath(u *url.URL) string {
	base := strings.TrimSuffix(l.origin.Path, "/")
	path := cmp.Or(strings.TrimPrefix(u.Path, base), "/")
	return secretSegment.ReplaceAllString(path, "…")
}
