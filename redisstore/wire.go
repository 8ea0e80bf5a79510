package redisstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/counter"
)

// The script's arguments are packed little-endian: d is a float64, I a uint32
// and B a byte. Indexes count from 1.
//
//	limit     B shape, counts refused, on the server's clock
//	          d rate, window, burst, capacity, ban, period's start, end, longest length, months, days, fixed length
//	          I a limit with another period of the same counter, or 0
//	batch     d time (-1 for the server's), I ops, repeats, B held back; then its ops
//	op        I key, limit, B action, reserves, dry run, d cost, ticket's cost, until, at, hold
//	decision  B flags, d used, delay, retry, refill, reset, ticket's until, hold
//	plain run B flags, I decisions, d used, part, at or until

// endOfTime is when a lifetime ends, in Unix microseconds.
const endOfTime = counter.LastSecond * 1_000_000

type packed []byte

func (p packed) numbers(numbers ...int64) packed {
	for _, n := range numbers {
		p = binary.LittleEndian.AppendUint64(p, math.Float64bits(float64(n)))
	}
	return p
}

func (p packed) index(i int) packed { return binary.LittleEndian.AppendUint32(p, uint32(i)) }

func (p packed) flags(flags ...bool) packed {
	for _, flag := range flags {
		if p = append(p, 0); flag {
			p[len(p)-1] = 1
		}
	}
	return p
}

func (p packed) period(period *noren.Period, now time.Time) packed {
	if period == nil {
		return p.numbers(0, 0, 0, 0, 0, 0)
	}
	start, end := period.Bounds(now)
	p = p.numbers(max(0, start.UnixMicro()), min(end.UnixMicro(), endOfTime), period.Length().Microseconds())
	return p.numbers(int64(period.Months), int64(period.Days), period.Every.Microseconds())
}

var counterKinds = [...]counter.Kind{
	noren.SlidingWindow: counter.Sliding,
	noren.FixedWindow:   counter.Fixed,
	noren.TokenBucket:   counter.Bucket,
	noren.LeakyBucket:   counter.Bucket,
	noren.Quota:         counter.Quota,
	noren.Concurrency:   counter.Holds,
}

// A message is the arguments of one script call. Keys, limits and whole batches
// that recur are sent once.
type message struct {
	keys    []string
	limits  packed
	batches []batch

	keyIndex, limitIndex, batchIndex map[string]int
	scratch, limitScratch            packed
}

// A batch is some ops, and the parts that all ask for them.
type batch struct {
	ops   string // packed
	parts []*part
}

// newMessage takes serverNow, a guess at the server's clock, to find calendar periods.
func newMessage(parts []*part, serverNow time.Time) *message {
	m := &message{
		keyIndex:   make(map[string]int, len(parts)),
		limitIndex: map[string]int{},
		batchIndex: make(map[string]int, len(parts)),
	}
	for _, p := range parts {
		m.add(p, serverNow)
	}
	return m
}

func (m *message) add(p *part, serverNow time.Time) {
	at := int64(-1)
	if !p.now.IsZero() {
		at = p.now.UnixMicro()
	}
	b := m.scratch[:0].numbers(at).index(len(p.ops)).index(0).flags(p.heldBack)
	for i := range p.ops {
		op := &p.ops[i]
		if m.keyIndex[op.Key] == 0 {
			m.keys = append(m.keys, op.Key)
			m.keyIndex[op.Key] = len(m.keys)
		}
		b = append(b.index(m.keyIndex[op.Key]).index(m.limitOf(op, p.now, serverNow)), byte(op.Action))
		b = b.flags(op.Reserve, op.DryRun).numbers(op.Cost, op.Ticket.Cost, op.Ticket.Until, op.Ticket.At, op.Ticket.Hold)
	}
	m.scratch = b
	i, known := m.batchIndex[string(b)]
	if !known {
		i, m.batches = len(m.batches), append(m.batches, batch{ops: string(b)})
		m.batchIndex[m.batches[i].ops] = i
	}
	m.batches[i].parts = append(m.batches[i].parts, p)
}

// limitOf returns the index of op's limit. Its other periods go as a chain of limits.
func (m *message) limitOf(op *noren.Op, given, serverNow time.Time) int {
	previous := 0
	for i := range op.OtherPeriods {
		other := noren.Limit{Algorithm: noren.Quota, Period: &op.OtherPeriods[i]}
		previous = m.limit(&other, previous, given, serverNow)
	}
	return m.limit(&op.Limit, previous, given, serverNow)
}

func (m *message) limit(l *noren.Limit, previous int, given, serverNow time.Time) int {
	b := m.limitScratch[:0]
	b = append(b, byte(counterKinds[l.Algorithm]))
	b = b.flags(l.CountRefused, given.IsZero())
	b = b.numbers(l.Rate, l.Per.Microseconds(), l.Burst, l.Burst+l.Queue, l.Ban.Microseconds())
	b = b.period(l.Period, cmp.Or(given, serverNow))
	b = b.index(previous)
	m.limitScratch = b
	if m.limitIndex[string(b)] == 0 {
		m.limits = append(m.limits, b...)
		m.limitIndex[string(b)] = len(m.limitIndex) + 1
	}
	return m.limitIndex[string(b)]
}

// args returns what follows the script in EVAL or EVALSHA.
func (m *message) args(receipt string, deadline time.Time) []any {
	const repeatsAt = 12
	var batches packed
	for _, b := range m.batches {
		start := len(batches)
		batches = append(batches, b.ops...)
		binary.LittleEndian.PutUint32(batches[start+repeatsAt:], uint32(len(b.parts)))
	}
	args := append(make([]any, 0, len(m.keys)+5), len(m.keys)+1)
	for _, key := range m.keys {
		args = append(args, key)
	}
	return append(args, receipt, deadline.UnixMicro(), []byte(m.limits), []byte(batches))
}

const (
	allowedFlag = 1 << iota
	busyFlag
	bannedFlag
	chargedFlag
	plainFlag

	decisionBytes = 1 + 7*8
	plainBytes    = 1 + 4 + 3*8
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

// read hands each part its decisions, and returns the server's time.
func (m *message) read(reply string) (serverNow time.Time, err error) {
	if len(reply) < 8 {
		return serverNow, errReply
	}
	serverNow, rest := time.UnixMicro(numberAt(reply, 0)), reply[8:]
	if rest == "" {
		return serverNow, errNotRun
	}
	for _, b := range m.batches {
		parts := b.parts
		now := cmp.Or(parts[0].now, serverNow)
		if len(rest) >= plainBytes && rest[0] == plainFlag {
			count := min(int(binary.LittleEndian.Uint32([]byte(rest[1:5]))), len(parts))
			readPlainRun(rest, parts[:count], now)
			parts, rest = parts[count:], rest[plainBytes:]
		}
		for _, p := range parts {
			if len(rest) < len(p.ops)*decisionBytes {
				return serverNow, errReply
			}
			for i := range p.ops {
				p.out[i], rest = readDecision(rest, &p.ops[i], now), rest[decisionBytes:]
			}
		}
	}
	return serverNow, nil
}

// readPlainRun spells out like charges from the state that they left. Doing that
// here spares Redis, whose one thread is what limits a hot key.
func readPlainRun(text string, parts []*part, now time.Time) {
	used, fraction, at := numberAt(text, 5), numberAt(text, 13), numberAt(text, 21)
	for _, p := range slices.Backward(parts) {
		l, cost, until := &p.ops[0].Limit, p.ops[0].Cost, at
		if l.Algorithm.IsBucket() {
			until += refillTime(used, fraction, l)
		}
		p.out[0] = noren.Decision{
			Allowed: true, Limit: max(l.Rate, l.Burst), Used: used, Remaining: l.Burst - used,
			ResetAfter: time.Duration(until-now.UnixMicro()) * time.Microsecond, Ticket: ticketFor(&p.ops[0], now, until, 0),
		}
		if until == endOfTime {
			p.out[0].ResetAfter = noren.Never
		}
		used -= cost
	}
}

// refillTime is (used*window - fraction) / rate in microseconds, rounded up, and
// at most the script's LONGEST_REFILL.
func refillTime(used, fraction int64, l *noren.Limit) int64 {
	const longest = 100 * 365 * 24 * 3600 * 1_000_000
	window := l.Per.Microseconds()
	hi, lo := bits.Mul64(uint64(used-1), uint64(window))
	lo, carry := bits.Add64(lo, uint64(window-fraction+l.Rate-1), 0)
	if hi += carry; hi >= uint64(l.Rate) {
		return longest
	}
	micros, _ := bits.Div64(hi, lo, uint64(l.Rate))
	return int64(min(micros, longest))
}

func readDecision(text string, op *noren.Op, now time.Time) noren.Decision {
	flags := text[0]
	d := noren.Decision{
		Allowed: flags&allowedFlag != 0, Busy: flags&busyFlag != 0, Banned: flags&bannedFlag != 0,
		Limit: max(op.Limit.Rate, op.Limit.Burst), Used: numberAt(text, 1),
		Delay: waitAt(text, 9), RetryAfter: waitAt(text, 17), RefillAfter: waitAt(text, 25), ResetAfter: waitAt(text, 33),
	}
	if !d.Banned {
		d.Remaining = max(0, op.Limit.Burst-d.Used)
	}
	if flags&chargedFlag != 0 {
		d.Ticket = ticketFor(op, now, numberAt(text, 41), numberAt(text, 49))
	}
	return d
}

// ticketFor adds to what Redis has told of a ticket what the op itself tells.
func ticketFor(op *noren.Op, now time.Time, until, hold int64) noren.Ticket {
	ticket := noren.Ticket{Cost: op.Cost, Until: until, Hold: hold}
	switch {
	case op.Action == noren.Renew && op.Limit.Algorithm == noren.Concurrency:
		ticket.Cost = op.Ticket.Cost
	case op.Action == noren.Renew:
		ticket.Cost, ticket.At = op.Ticket.Cost, op.Ticket.At
	case op.Limit.Period != nil:
		ticket.At = now.UnixMicro()
	}
	return ticket
}
