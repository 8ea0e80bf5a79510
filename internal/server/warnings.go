package server

import (
	"context"
	"fmt"
	"time"

	"github.com/noren/noren/internal/background"
	"github.com/noren/noren/internal/network/admission"
)

// warningInterval is the least time between two warnings of one kind.
const warningInterval = 10 * time.Second

// reportShortage tells the operator when callers have used up descriptors or memory.
func (s *Server) reportShortage(ctx context.Context) {
	var reported admission.Stats
	background.RunEvery(ctx, warningInterval, func() {
		stats := s.callers.Stats()
		evicted := stats.Evictions - reported.Evictions
		refused := stats.Refusals - reported.Refusals
		if evicted > 0 || refused > 0 {
			s.log.Warn("Callers have used up their share of file descriptors or memory. If this is no flood, allow the process more.",
				"evicted", evicted, "refused", refused,
				"descriptors", fmt.Sprint(stats.Used.Descriptors, "/", stats.Size.Descriptors),
				"bytes", fmt.Sprint(stats.Used.Bytes, "/", stats.Size.Bytes))
		}
		reported = stats
	})
}

// reportEvictions tells the operator when max_memory has become too small.
func (s *Server) reportEvictions(ctx context.Context) {
	var reported int64
	background.RunEvery(ctx, warningInterval, func() {
		if evictions := s.store.State().Evictions; evictions > reported {
			s.log.Warn("Memory for counters is full, so the least spent rate counters start afresh. If this is no flood, raise store.max_memory.",
				"evicted", evictions-reported)
			reported = evictions
		}
	})
}
