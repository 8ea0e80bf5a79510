package redisstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/counter"
)

// wire.go describes how the reply is packed.

const (
	allowedFlag = 1 << iota
	busyFlag
	bannedFlag
	chargedFlag
	repeatedChargeFlag

	decisionBytes       = 1 + 7*8
	accountBytes        = 8 + 1
	repeatedChargeBytes = 1 + 4 + 3*8
)

var (
	errNotRun = errors.New("calls reach it after their deadline, or its clock keeps jumping")
	errReply  = errors.New("the script's reply is malformed")
)

func numberAt(text string, offset int) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(text[offset : offset+8]))))
}

func waitAt(text string, offset int) time.Duration {
	if micros := numberAt(text, offset); micros >= 0 {
		return time.Duration(micros) * time.Microsecond
	}
	return noren.Never
}

// read hands each sub-batch its decisions, and returns the server's time.
func (m *message) read(reply string) (serverNow time.Time, err error) {
	if len(reply) < 8 {
		return serverNow, errReply
	}
	serverNow = time.UnixMicro(numberAt(reply, 0))
	rest := reply[8:]
	if rest == "" {
		return serverNow, errNotRun
	}
	for _, b := range m.batches {
		subBatches := b.subBatches
		now := cmp.Or(subBatches[0].now, serverNow)
		if len(rest) >= repeatedChargeBytes && rest[0] == repeatedChargeFlag {
			count := min(int(binary.LittleEndian.Uint32([]byte(rest[1:5]))), len(subBatches))
			readRepeatedCharge(rest, subBatches[:count], now)
			subBatches = subBatches[count:]
			rest = rest[repeatedChargeBytes:]
		}
		for _, sub := range subBatches {
			for i := range sub.ops {
				if rest, err = m.readOp(rest, &sub.ops[i], now, &sub.out[i]); err != nil {
					return serverNow, err
				}
			}
		}
	}
	return serverNow, nil
}

// readOp reads one op's decision, and returns what follows it.
func (m *message) readOp(text string, op *noren.Op, now time.Time, d *noren.Decision) (rest string, err error) {
	size := decisionBytes
	if op.Account != nil {
		size += accountBytes
	}
	if len(text) < size {
		return "", errReply
	}
	var granted int64
	if op.Account != nil {
		granted = numberAt(text, decisionBytes)
		m.raisedEvents = m.raisedEvents || text[size-1] != 0
	}
	*d = readDecision(text, op, now, granted)
	return text[size:], nil
}

// readRepeatedCharge works out the decisions of equal charges from the state that the
// last has left. Doing that here spares Redis, whose one thread is what limits a hot key.
func readRepeatedCharge(text string, subBatches []*subBatch, now time.Time) {
	used := numberAt(text, 5)
	fraction := numberAt(text, 13)
	at := numberAt(text, 21)
	for _, sub := range slices.Backward(subBatches) {
		op := &sub.ops[0]
		resetAt := at
		if op.Limit.Algorithm.IsBucket() {
			resetAt += counter.RefillTime(used, fraction, op.Limit.Rate, op.Limit.Per.Microseconds())
		}
		resetAfter := time.Duration(resetAt-now.UnixMicro()) * time.Microsecond
		if resetAt == endOfTime {
			resetAfter = noren.Never
		}
		sub.out[0] = noren.Decision{
			Allowed:    true,
			Limit:      max(op.Limit.Rate, op.Limit.Burst),
			Used:       used,
			Remaining:  op.Limit.Burst - used,
			ResetAfter: resetAfter,
			Ticket:     ticketFor(op, now, resetAt, 0),
		}
		used -= op.Cost
	}
}

func readDecision(text string, op *noren.Op, now time.Time, granted int64) noren.Decision {
	flags := text[0]
	d := noren.Decision{
		Allowed:     flags&allowedFlag != 0,
		Busy:        flags&busyFlag != 0,
		Banned:      flags&bannedFlag != 0,
		Limit:       max(op.Limit.Rate, op.Limit.Burst) + granted,
		Granted:     granted,
		Used:        numberAt(text, 1),
		Delay:       waitAt(text, 9),
		RetryAfter:  waitAt(text, 17),
		RefillAfter: waitAt(text, 25),
		ResetAfter:  waitAt(text, 33),
	}
	if !d.Banned {
		d.Remaining = max(0, op.Limit.Burst+granted-d.Used)
	}
	if flags&chargedFlag != 0 {
		d.Ticket = ticketFor(op, now, numberAt(text, 41), numberAt(text, 49))
	}
	return d
}

// ticketFor completes a ticket, of which Redis sends only until and hold.
func ticketFor(op *noren.Op, now time.Time, until, hold int64) noren.Ticket {
	ticket := noren.Ticket{Cost: op.Cost, Until: until, Hold: hold}
	switch {
	case op.Action == noren.Renew && op.Limit.Algorithm == noren.Concurrency:
		ticket.Cost = op.Ticket.Cost
	case op.Action == noren.Renew:
		ticket.Cost = op.Ticket.Cost
		ticket.At = op.Ticket.At
	case op.Limit.Period != nil:
		ticket.At = now.UnixMicro()
	}
	return ticket
}
