package monitor

import (
	"context"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/storage"
)

type storeError struct {
	err error
	at  time.Time
}

// recentErrorAge is how long an error of the store is still shown.
const recentErrorAge = 10 * time.Second

// StoreState returns the store's state, and its outage or else a recent error.
func (m *Monitor) StoreState() (storage.State, error) {
	state := m.storeState()
	if state.Outage != nil {
		return state, state.Outage
	}
	last := m.lastStoreError.Load()
	if last != nil && time.Since(last.at) < recentErrorAge {
		return state, last.err
	}
	return state, nil
}

// InstrumentStore returns store with its latency and errors counted.
func (m *Monitor) InstrumentStore(store noren.Store) noren.Store {
	return instrumentedStore{store: store, monitor: m}
}

type instrumentedStore struct {
	store   noren.Store
	monitor *Monitor
}

func (s instrumentedStore) Apply(ctx context.Context, now time.Time, ops []noren.Op, out []noren.Decision) error {
	// time.Since reads only the monotonic clock, so it is cheaper than time.Now.
	began := time.Since(s.monitor.started)
	err := s.store.Apply(ctx, now, ops, out)
	latency := time.Since(s.monitor.started) - began
	s.monitor.storeLatency.Observe(latency.Seconds())
	if err != nil {
		s.monitor.storeErrors.Inc()
		s.monitor.lastStoreError.Store(&storeError{err: err, at: time.Now()})
	}
	return err
}
