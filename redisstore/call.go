package redisstore

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A call is one run of the script, for sub-batches that share a slot.
//
// Redis keeps the call's reply as a receipt, and answers any repeat with that. So
// a call can be sent again after any failure, and runs at most once. Past its
// deadline it runs nothing, and leaves a receipt that says so. Sending it with a
// deadline of zero therefore cancels it, or else tells what it did.
type call struct {
	subBatches []*subBatch
	message    *message
	receipt    string // the key
	args       []any

	// attemptsInDoubt counts the times that it may have reached the script.
	attemptsInDoubt atomic.Int32
}

// callLifetime is the time from a call's making to its deadline.
func (s *Store) callLifetime() time.Duration { return s.backgroundTimeout() + time.Second }

// newCalls puts sub-batches into one call for each slot.
func (s *Store) newCalls(subBatches []*subBatch, serverNow time.Time) []*call {
	var calls []*call
	bySlot := map[string]*call{}
	for _, sub := range subBatches {
		c := bySlot[sub.slot]
		if c == nil {
			c = &call{receipt: s.newReceiptKey(cmp.Or(sub.slot, tagWithoutSlots))}
			bySlot[sub.slot] = c
			calls = append(calls, c)
		}
		c.subBatches = append(c.subBatches, sub)
	}
	for _, c := range calls {
		c.message = newMessage(c.subBatches, serverNow)
		c.args = c.message.args(c.receipt, serverNow.Add(s.callLifetime()))
	}
	return calls
}

// cancellation returns the call that cancels c, and has c's reply if it has run.
func (c *call) cancellation() *call {
	return &call{receipt: c.receipt, args: new(message).args(c.receipt, time.UnixMicro(0))}
}

// A sentOnce is a command that go-redis does not repeat by itself, so that an
// error describes the only attempt.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// roundTrip sends each call once, and returns their replies.
func (s *Store) roundTrip(ctx context.Context, calls []*call) []*redis.Cmd {
	for _, c := range calls {
		c.attemptsInDoubt.Add(1)
	}
	replies := make([]*redis.Cmd, len(calls))
	s.sendPending(ctx, calls, replies, "evalsha", applySHA)
	s.sendPending(ctx, calls, replies, "eval", applySource)
	for i, c := range calls {
		if err := replies[i].Err(); err != nil && surelyNotRun(err) {
			c.attemptsInDoubt.Add(-1)
		}
	}
	return replies
}

// sendPending sends the calls that have no reply yet, or whose server did not have the
// script, and puts their commands in replies.
func (s *Store) sendPending(ctx context.Context, calls []*call, replies []*redis.Cmd, command, script string) {
	var commands []redis.Cmder
	for i, c := range calls {
		if replies[i] != nil && !redis.HasErrorPrefix(replies[i].Err(), "NOSCRIPT") {
			continue
		}
		args := slices.Concat([]any{command, script}, c.args)
		replies[i] = redis.NewCmd(ctx, args...)
		replies[i].SetFirstKeyPos(3)
		commands = append(commands, sentOnce{replies[i]})
	}

	// Each command keeps its own error.
	if len(commands) == 1 {
		_ = s.client.Process(ctx, commands[0])
	} else if len(commands) > 1 {
		pipeline := s.client.Pipeline()
		_ = pipeline.BatchProcess(ctx, commands...)
		_, _ = pipeline.Exec(ctx)
	}
}

// surelyNotRun reports whether the error shows that Redis has changed nothing.
func surelyNotRun(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial"
	}
	_, refused := errors.AsType[redis.Error](err)
	return refused || errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrClusterTopologyUnhealthy)
}
