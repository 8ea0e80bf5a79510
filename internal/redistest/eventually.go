//go:build unix

package redistest

import (
	"testing"
	"time"
)

// Eventually waits up to a minute for something that happens in another process.
func Eventually(tb testing.TB, what string, happened func() bool) {
	tb.Helper()
	deadline := time.After(time.Minute)
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for !happened() {
		select {
		case <-ticker.C:
		case <-deadline:
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}
