package storage

import (
	"context"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/records"
	"github.com/noren/noren/internal/usage"
)

type memoryStore struct {
	*noren.MemoryStore
	records *memoryRecords
}

func openMemory(maxBytes int64) Store {
	return memoryStore{
		MemoryStore: noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: maxBytes}),
		records:     &memoryRecords{blocks: map[string]time.Time{}},
	}
}

func (s memoryStore) State() State { return State{MemoryStats: s.Stats(), Kind: "memory", Nodes: 1} }

func (s memoryStore) Records() records.Store { return s.records }

func (memoryStore) Outage() error { return nil }

func (memoryStore) Shutdown(context.Context) error { return nil }

// memoryRecords keep only blocks. Without a state file there is no usage, and so no event.
type memoryRecords struct {
	mu     sync.Mutex
	blocks map[string]time.Time
	writes int
}

func (m *memoryRecords) BlocksVersion(context.Context) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strconv.Itoa(m.writes), nil
}

func (m *memoryRecords) Blocks(context.Context) (map[string]time.Time, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.blocks), nil
}

func (m *memoryRecords) SetBlock(_ context.Context, now time.Time, name string, until time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks[name] = until
	maps.DeleteFunc(m.blocks, func(_ string, end time.Time) bool { return !end.After(now) })
	m.writes++
	return nil
}

func (*memoryRecords) Rows(context.Context, string, time.Time, time.Time, func(usage.Row)) error {
	return nil
}

func (*memoryRecords) History(context.Context, string, string) ([]usage.Row, error) { return nil, nil }

func (*memoryRecords) ClaimEvents(context.Context, time.Time, int, time.Duration) ([]records.Claim, error) {
	return nil, nil
}

func (*memoryRecords) PostponeEvent(context.Context, records.Claim, time.Time) error { return nil }

func (*memoryRecords) RemoveEvent(context.Context, records.Claim) error { return nil }

func (*memoryRecords) Note(context.Context, time.Time, string) (string, error) { return "", nil }

func (*memoryRecords) SetNotes(context.Context, time.Time, map[string]string, time.Duration) error {
	return nil
}
