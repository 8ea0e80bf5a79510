package redisstore

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/noren/noren/internal/records"
)

// An event is saved by the script that charges, so it must lie in that call's slot. A
// Redis without slots therefore has one outbox, and a cluster has one for each key.
// A node learns of those from its own calls, and searches for the ones that another node
// has left behind.
const (
	minSearchInterval = 5 * time.Second

	// pausesPerSearch keeps the searches to a hundredth of Redis's time.
	pausesPerSearch = 100
)

// outboxes are those that may hold events.
type outboxes struct {
	mu         sync.Mutex
	due        map[string]time.Time // of the next event, by key
	nextSearch time.Time
}

// setDue notes that an outbox has an event at some time, if not sooner.
func (o *outboxes) setDue(key string, due time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.due == nil {
		o.due = map[string]time.Time{}
	}
	if sooner, known := o.due[key]; !known || due.Before(sooner) {
		o.due[key] = due
	}
}

// takeDue removes and returns up to n outboxes that are due.
func (o *outboxes) takeDue(now time.Time, n int) (keys []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, due := range o.due {
		if len(keys) < n && !due.After(now) {
			keys = append(keys, key)
			delete(o.due, key)
		}
	}
	return keys
}

func (r sharedRecords) findOutboxes(ctx context.Context) error {
	o := &r.outboxes
	if !r.topology.hasSlots.Load() {
		o.setDue(r.outboxKey(tagWithoutSlots), time.Time{})
		return nil
	}
	began := time.Now()
	o.mu.Lock()
	isDue := !began.Before(o.nextSearch)
	o.mu.Unlock()
	if !isDue {
		return nil
	}

	keys, err := r.scan(ctx, r.taggedPattern("events"))
	for key := range keys {
		o.setDue(key, time.Time{})
	}
	pause := minSearchInterval
	if err == nil {
		pause = max(pause, pausesPerSearch*time.Since(began))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.nextSearch = time.Now().Add(pause)
	return err
}

// ClaimEvents may return some claims together with an error.
func (r sharedRecords) ClaimEvents(ctx context.Context, now time.Time, n int, lease time.Duration) (claims []records.Claim, err error) {
	err = r.findOutboxes(ctx)
	for len(claims) < n {
		keys := r.outboxes.takeDue(now, n-len(claims))
		if len(keys) == 0 {
			break
		}
		perOutbox := (n - len(claims)) / len(keys)
		for _, key := range keys {
			claimed, claimErr := r.claimFrom(ctx, key, now, perOutbox, lease)
			claims = append(claims, claimed...)
			if claimErr != nil {
				r.outboxes.setDue(key, now.Add(time.Second))
				err = claimErr
			}
		}
		if err != nil {
			break
		}
	}
	return claims, err
}

func (r sharedRecords) claimFrom(ctx context.Context, key string, now time.Time, n int, lease time.Duration) (claims []records.Claim, err error) {
	reply, err := claimScript.Run(ctx, r.client, []string{key}, now.UnixMicro(), n, now.Add(lease).UnixMicro()).StringSlice()
	if err != nil {
		return nil, unavailable(err)
	}
	if next, err := strconv.ParseInt(reply[0], 10, 64); err == nil {
		r.outboxes.setDue(key, time.UnixMicro(next))
	}
	for _, member := range reply[1:] {
		u := unpacker{rest: member}
		event := u.event()
		if u.err != nil {
			return claims, u.err
		}
		claims = append(claims, records.Claim{Event: event, Place: key, Name: member})
	}
	return claims, nil
}

func (r sharedRecords) PostponeEvent(ctx context.Context, claim records.Claim, due time.Time) error {
	defer r.outboxes.setDue(claim.Place, due)
	return unavailable(r.client.ZAddXX(ctx, claim.Place, redis.Z{Score: float64(due.UnixMicro()), Member: claim.Name}).Err())
}

func (r sharedRecords) RemoveEvent(ctx context.Context, claim records.Claim) error {
	return unavailable(r.client.ZRem(ctx, claim.Place, claim.Name).Err())
}
