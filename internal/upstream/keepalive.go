package upstream

import (
	"strconv"
	"strings"
	"time"
)

const (
	// maxIdleTimeout is the longest that a connection to an upstream stays idle.
	maxIdleTimeout = time.Minute

	// defaultIdleTimeout is for an upstream that announces none. Gunicorn closes an
	// idle connection after 2 s, and Uvicorn after 5 s.
	defaultIdleTimeout = time.Second

	// idleMargin is how long before the upstream's own timeout an idle connection is
	// closed. If the upstream closed it just as a request left, that request could not
	// safely be sent again.
	idleMargin = time.Second
)

// idleTimeout returns how long a connection may stay idle after a response with
// these Keep-Alive lines. Zero means that the connection must not be used again.
func idleTimeout(keepAlive []string) time.Duration {
	for _, line := range keepAlive {
		for parameter := range strings.SplitSeq(line, ",") {
			name, value, _ := strings.Cut(parameter, "=")
			if !strings.EqualFold(strings.TrimSpace(name), "timeout") {
				continue
			}
			seconds, err := strconv.ParseUint(strings.Trim(value, " \t\""), 10, 32)
			if err == nil {
				announced := time.Duration(seconds) * time.Second
				return min(max(announced-idleMargin, 0), maxIdleTimeout)
			}
		}
	}
	return defaultIdleTimeout
}
