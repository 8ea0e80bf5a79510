// Package keyed has a semaphore for each of many keys.
package keyed

import (
	"context"
	"sync"
)

// Semaphores holds only the keys that somebody holds or waits for. Waiters are served
// in order of arrival. The zero value is ready to use.
type Semaphores[K comparable] struct {
	mu    sync.Mutex
	byKey map[K]*semaphore
}

type semaphore struct {
	slots chan struct{}
	users int // holding or waiting; guarded by Semaphores.mu
}

// Acquire waits for one of a key's slots, unless ctx or deadline ends first. All of a
// key's callers must give the same number of slots. If it has one, call release once.
//
// The deadline is a context of its own because deriving one from ctx would have ctx
// watched from another goroutine, which the fast lane's does not allow.
func (s *Semaphores[K]) Acquire(ctx, deadline context.Context, key K, slots int) (release func(), ok bool) {
	joined := s.join(key, slots)
	select {
	case joined.slots <- struct{}{}:
		return func() {
			<-joined.slots
			s.leave(key)
		}, true
	case <-ctx.Done():
	case <-deadline.Done():
	}
	s.leave(key)
	return nil, false
}

// InUse reports whether anybody holds or waits for one of a key's slots.
func (s *Semaphores[K]) InUse(key K) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byKey[key] != nil
}

// Len returns how many keys are in use.
func (s *Semaphores[K]) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byKey)
}

func (s *Semaphores[K]) join(key K, slots int) *semaphore {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey == nil {
		s.byKey = map[K]*semaphore{}
	}
	joined := s.byKey[key]
	if joined == nil {
		joined = &semaphore{slots: make(chan struct{}, slots)}
		s.byKey[key] = joined
	}
	joined.users++
	return joined
}

func (s *Semaphores[K]) leave(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	left := s.byKey[key]
	left.users--
	if left.users == 0 {
		delete(s.byKey, key)
	}
}
