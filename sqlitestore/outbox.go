package sqlitestore

import (
	"context"
	"sync"
	"time"

	"github.com/noren/noren/internal/counter"
	"github.com/noren/noren/internal/records"
	"github.com/noren/noren/internal/usage"
)

// An outbox says when each event of the file is due. One process owns the file, so that
// is kept in memory: after a restart, all are due at once.
type outbox struct {
	mu         sync.Mutex
	events     map[string]*dueEvent // by ID; nil until the file has been read
	readWrites int64                // the ledger's eventWrites when it was read
}

type dueEvent struct {
	event usage.Event
	due   time.Time
}

func (r *fileRecords) ClaimEvents(ctx context.Context, now time.Time, n int, lease time.Duration) (claims []records.Claim, err error) {
	r.outbox.mu.Lock()
	defer r.outbox.mu.Unlock()
	if err := r.readNewEvents(ctx); err != nil {
		return nil, err
	}
	for id, e := range r.outbox.events {
		if len(claims) == n {
			break
		}
		if !e.due.After(now) {
			e.due = now.Add(lease)
			claims = append(claims, records.Claim{Event: e.event, Name: id})
		}
	}
	return claims, nil
}

func (r *fileRecords) readNewEvents(ctx context.Context) error {
	writes := r.ledger.eventWrites.Load()
	if r.outbox.events != nil && writes == r.outbox.readWrites {
		return nil
	}
	events := map[string]*dueEvent{}
	err := r.list(ctx, []listRange{wholeList(counter.EventList)}, func(record counter.Record) error {
		id := string(record.ID[:])
		if known := r.outbox.events[id]; known != nil {
			events[id] = known
			return nil
		}
		event, err := usage.ParseEvent(record.Item.Data)
		events[id] = &dueEvent{event: event}
		return err
	})
	if err != nil {
		return err
	}
	r.outbox.events = events
	r.outbox.readWrites = writes
	return nil
}

func (r *fileRecords) PostponeEvent(_ context.Context, claim records.Claim, due time.Time) error {
	r.outbox.mu.Lock()
	defer r.outbox.mu.Unlock()
	if e := r.outbox.events[claim.Name]; e != nil {
		e.due = due
	}
	return nil
}

func (r *fileRecords) RemoveEvent(_ context.Context, claim records.Claim) error {
	id := counter.RecordID([]byte(claim.Name))
	err := r.commit(time.Time{}, removal(id, counter.EventList))
	r.outbox.mu.Lock()
	defer r.outbox.mu.Unlock()
	delete(r.outbox.events, claim.Name)
	return err
}
