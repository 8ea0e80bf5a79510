package redisstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maintenanceInterval = 250 * time.Millisecond

	// maxCommands bounds the cancellations or acknowledgements of one round trip.
	maxCommands = 1000

	// batchesPerTrip is how many batches of a backlog share a round trip.
	batchesPerTrip = 8

	// ratesBeforeServing bounds the debts of rates that are handed over before an outage ends.
	ratesBeforeServing = 2000
)

// start reports whether the shard serves. If not, it begins in an outage.
func (s *shard) start(ctx context.Context) bool {
	began := time.Now()
	// The first round trip also connects, logs in and loads the script.
	if err := s.probe(ctx, 2*s.store.backgroundTimeout()); err != nil {
		s.beginOutage(s.sender.Load(), err, began)
		return false
	}
	s.store.health.reportServing()
	return true
}

// claimMaintenance reports whether the caller is to run the shard's maintenance now.
func (s *shard) claimMaintenance() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	hasWork := s.outage() != nil || len(s.inDoubt) > 0 || len(s.receipts) > 0 || !s.backlog.isEmpty()
	if !hasWork || s.maintaining || time.Since(s.maintainedAt) < maintenanceInterval {
		return false
	}
	s.maintaining = true
	s.maintainedAt = time.Now()
	return true
}

// maintain ends an outage if it can, and tells Redis what it has yet to hear.
func (s *shard) maintain(ctx context.Context) {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.maintaining = false
	}()
	if outage := s.outage(); outage != nil {
		s.backlog.dropExpired()
		if err := s.recover(ctx); err != nil {
			if ctx.Err() == nil {
				s.store.health.reportFailure(err)
			}
			return
		}
		s.endOutage(outage)
	}
	if s.catchUp(ctx, maxBacklog) == nil {
		s.acknowledge(ctx)
	}
}

// recover makes sure that the shard can decide, and that it has every quota right.
func (s *shard) recover(ctx context.Context) error {
	if err := s.probe(ctx, s.store.backgroundTimeout()); err != nil {
		return err
	}
	return s.catchUp(ctx, ratesBeforeServing)
}

// catchUp finds out what the calls in doubt did, and then hands over the backlog,
// with at most so many debts of rates.
func (s *shard) catchUp(ctx context.Context, maxRates int) error {
	s.mu.Lock()
	inDoubt := slices.Clone(s.inDoubt)
	s.mu.Unlock()
	for calls := range slices.Chunk(inDoubt, maxCommands) {
		if err := s.cancel(ctx, calls); err != nil {
			return err
		}
	}

	rest := s.backlog.take(s.store, maxRates)
	for len(rest) > 0 {
		var calls []*call
		for range batchesPerTrip {
			var subBatches []*subBatch
			subBatches, rest = splitForTrip(rest)
			calls = append(calls, s.store.newCalls(subBatches, s.serverNow())...)
		}
		if err := s.handOver(ctx, calls); err != nil {
			for _, sub := range rest {
				s.backlog.keepUnsent(sub)
			}
			return err
		}
	}
	return nil
}

// cancel stops calls from ever running, or else learns what they did. Their
// receipts are old, so they say nothing of the server's time or counts now.
func (s *shard) cancel(ctx context.Context, calls []*call) error {
	cancellations := make([]*call, len(calls))
	for i, c := range calls {
		cancellations[i] = c.cancellation()
	}
	replies, err := s.ask(ctx, cancellations)
	ran := map[*call]bool{}
	for i, reply := range replies {
		_, notRun := calls[i].message.read(reply)
		s.noteAnswered(calls[i])
		ran[calls[i]] = notRun == nil
	}
	s.resolve(ran)
	return err
}

// handOver sends calls that carry the backlog. They are in doubt until answered.
func (s *shard) handOver(ctx context.Context, calls []*call) error {
	s.mu.Lock()
	s.inDoubt = append(s.inDoubt, calls...)
	s.mu.Unlock()
	sentAt := time.Now()
	replies, err := s.ask(ctx, calls)
	ran := map[*call]bool{}
	for i, reply := range replies {
		notRun := s.read(calls[i], reply)
		ran[calls[i]] = notRun == nil
		err = cmp.Or(err, notRun)
	}
	s.resolve(ran)
	for _, c := range calls {
		if ran[c] {
			s.remember(c, sentAt)
		}
	}
	return err
}

// ask sends calls once. It returns the replies by index, and why any is missing.
func (s *shard) ask(ctx context.Context, calls []*call) (map[int]string, error) {
	results, err := withTimeout(ctx, s.store.backgroundTimeout(), func(ctx context.Context) ([]*redis.Cmd, error) {
		return s.store.roundTrip(ctx, calls), nil
	})
	replies := map[int]string{}
	for i, result := range results {
		reply, failure := result.Text()
		if failure == nil {
			replies[i] = reply
		}
		err = cmp.Or(err, failure)
	}
	return replies, err
}

// resolve ends the doubt about some calls, given whether each has run.
func (s *shard) resolve(ran map[*call]bool) {
	for c := range ran {
		for _, sub := range c.subBatches {
			if ran[c] {
				s.backlog.noteRun(sub)
			} else {
				s.backlog.keepUnsent(sub)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inDoubt = slices.DeleteFunc(s.inDoubt, func(c *call) bool {
		_, resolved := ran[c]
		return resolved
	})
}

// acknowledge lets the receipts of answered calls expire. They stay until their
// calls' deadlines, since a copy of one may still be on its way.
func (s *shard) acknowledge(ctx context.Context) {
	s.mu.Lock()
	receipts := s.receipts
	s.receipts = nil
	s.mu.Unlock()
	for keys := range slices.Chunk(receipts, maxCommands) {
		_, err := withTimeout(ctx, s.store.backgroundTimeout(), func(ctx context.Context) ([]redis.Cmder, error) {
			pipeline := s.store.client.Pipeline()
			for _, key := range keys {
				pipeline.PExpire(ctx, key, s.store.callLifetime())
			}
			return pipeline.Exec(ctx)
		})
		if err != nil {
			return // the rest expire in a day
		}
	}
}
