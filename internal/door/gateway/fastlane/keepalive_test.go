package fastlane

import (
	"testing"
	"time"
)

func TestTheIdleTimeoutEndsBeforeTheAnnouncedOne(t *testing.T) {
	const unannounced = 123 * time.Millisecond
	for line, want := range map[string]time.Duration{
		"timeout=5":             4 * time.Second,
		`max=100, Timeout="15"`: 14 * time.Second,
		"timeout=1":             0,
		"timeout=0":             0,
		"timeout=3600":          MaxIdleTimeout,
		"max=100":               unannounced,
		"timeout=-1":            unannounced,
		"timeout=soon":          unannounced,
	} {
		if got := IdleTimeout([]string{line}, unannounced); got != want {
			t.Errorf("%s: got %v, want %v", line, got, want)
		}
	}
}
