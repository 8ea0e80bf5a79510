package redisstore

import (
	"context"
	"fmt"
	"time"
)

// every does work at each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, work func(context.Context)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			work(ctx)
		}
	}
}

// backgroundTimeout is how long a round trip may take that no caller waits for.
func (s *Store) backgroundTimeout() time.Duration { return s.options.Timeout + time.Second }

// withTimeout bounds the wait for work, whether or not the client heeds a context.
func withTimeout[T any](ctx context.Context, limit time.Duration, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		result, err := work(ctx)
		done <- outcome{result: result, err: err}
	}()
	select {
	case o := <-done:
		return o.result, o.err
	case <-ctx.Done():
		var nothing T
		return nothing, silentFor(limit)
	}
}

func silentFor(d time.Duration) error { return fmt.Errorf("it has not answered for %v", d) }
