package upstream

import (
	"testing"
	"time"
)

func TestTheIdleTimeoutEndsBeforeTheAnnouncedOne(t *testing.T) {
	for line, want := range map[string]time.Duration{
		"timeout=5":             4 * time.Second,
		`max=100, Timeout="15"`: 14 * time.Second,
		"timeout=1":             0,
		"timeout=0":             0,
		"timeout=3600":          maxIdleTimeout,
		"max=100":               defaultIdleTimeout,
		"timeout=-1":            defaultIdleTimeout,
		"timeout=soon":          defaultIdleTimeout,
	} {
		if got := idleTimeout([]string{line}); got != want {
			t.Errorf("%s: got %v, want %v", line, got, want)
		}
	}
}
