package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/accesslog"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/monitor"
	"github.com/noren/noren/sqlitestore"
)

// A Store is a [noren.Store] that its opener must close.
type Store interface {
	noren.Store
	Stats() noren.MemoryStats
	Close() error
}

type memoryStore struct{ *noren.MemoryStore }

func (memoryStore) Close() error { return nil }

// OpenStore opens the store that c describes, or says what to do about it.
func OpenStore(c config.Store, log *accesslog.Diagnostics) (Store, error) {
	if c.Redis != nil {
		return openRedis(c, log)
	}
	if c.Path == "" {
		return memoryStore{noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: c.MaxMemory})}, nil
	}
	opened, err := sqlitestore.Open(c.Path, sqlitestore.Options{MaxBytes: c.MaxMemory})
	switch {
	case err == nil:
		return opened, nil
	case errors.Is(err, sqlitestore.ErrCorrupt):
		return nil, fmt.Errorf("%w; move it and its -wal file away, then restore a backup or start every count from zero", err)
	case errors.Is(err, sqlitestore.ErrNewer):
		return nil, fmt.Errorf("%w; upgrade noren, or set store.path to another file", err)
	case errors.Is(err, sqlitestore.ErrInUse):
		return nil, fmt.Errorf("%w; stop the other noren, or give this one its own store.path", err)
	default:
		return nil, fmt.Errorf("%w; set store.path to a file in a writable folder, or to none to count in memory only", err)
	}
}

func (s *Server) storeState() monitor.StoreState {
	state := monitor.StoreState{Kind: "memory", Nodes: 1, MemoryStats: s.store.Stats()}
	switch store := s.store.(type) {
	case redisStore:
		state.Kind, state.Nodes, state.Outage = "redis", store.Nodes(), store.Outage()
	case *sqlitestore.Store:
		state.Kind = "sqlite"
	}
	return state
}

// reportEvictions tells the operator when max_memory has become too small.
func (s *Server) reportEvictions(ctx context.Context) {
	var reported int64
	every(ctx, 10*time.Second, func() {
		if evictions := s.store.Stats().Evictions; evictions > reported {
			s.log.Warn("Memory for counters is full, so the least spent rate counters start afresh. If this is no flood, raise store.max_memory.",
				"evicted", evictions-reported)
			reported = evictions
		}
	})
}
