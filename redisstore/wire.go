package redisstore

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/counter"
)

// The script's arguments are packed little-endian: d is a float64, I a uint32
// and B a byte. A text follows its length, as an I. Indexes count from 1.
//
//	limit     B kind, counts refused, on the server's clock
//	          d rate, window or lease, burst, capacity, ban, period's start, end, longest length, months, days, fixed length
//	          I a limit with another period of the same counter, or 0
//	template  d time (-1 for the server's), I ops, B refused elsewhere; then its ops
//	op        I limit, B action, reserves, dry run, overdraft, d cost, ticket's cost, until, at, hold, I account or 0
//	batch     I repeats, template; then an I for the key of each op
//	account   d limit, period's start, next length, zone's offset, B only for format 1;
//	          then as texts: key, rule, plan, thresholds, grant's ID
//	decision  B flags, d used, delay, retry, refill, reset, ticket's until, hold; then, if the op has an account,
//	          d granted, B events raised
//	repeated  B flags, I decisions, d used, a bucket's fraction, a bucket's time or else ticket's until

// endOfTime is when a lifetime ends, in Unix microseconds.
const endOfTime = counter.LastSecond * 1_000_000

const numberBytes = 8

type packed []byte

func (p packed) numbers(numbers ...int64) packed {
	for _, n := range numbers {
		p = binary.LittleEndian.AppendUint64(p, math.Float64bits(float64(n)))
	}
	return p
}

func (p packed) index(i int) packed { return binary.LittleEndian.AppendUint32(p, uint32(i)) }

func (p packed) text(text string) packed { return append(p.index(len(text)), text...) }

func (p packed) flags(flags ...bool) packed {
	for _, flag := range flags {
		var b byte
		if flag {
			b = 1
		}
		p = append(p, b)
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

// A section is a list of packed entries, each of which it has once.
type section struct {
	packed  packed
	indexes map[string]int
}

// indexOf adds an entry if it is new.
func (s *section) indexOf(entry packed) int {
	if i, known := s.indexes[string(entry)]; known {
		return i
	}
	if s.indexes == nil {
		s.indexes = map[string]int{}
	}
	i := len(s.indexes) + 1
	s.indexes[string(entry)] = i
	s.packed = append(s.packed, entry...)
	return i
}

// A message is the arguments of one script call. Whatever recurs is sent once. A
// template is a batch without its keys, and most calls have only a few.
type message struct {
	keys                        []string
	limits, accounts, templates section
	batches                     []batch

	raisedEvents bool // set from the reply

	keyIndex, batchIndex  map[string]int
	scratch, limitScratch packed
}

// A batch is some ops, and the sub-batches that all ask for them.
type batch struct {
	ops        string // the packed indexes of their template and their keys
	subBatches []*subBatch
}

// newMessage takes serverNow, a guess at the server's clock, to find calendar periods.
func newMessage(subBatches []*subBatch, serverNow time.Time) *message {
	m := &message{
		keys:       make([]string, 0, len(subBatches)),
		batches:    make([]batch, 0, len(subBatches)),
		keyIndex:   make(map[string]int, len(subBatches)),
		batchIndex: make(map[string]int, len(subBatches)),
	}
	for _, sub := range subBatches {
		m.add(sub, serverNow)
	}
	return m
}

func (m *message) add(sub *subBatch, serverNow time.Time) {
	template := m.templateOf(sub, serverNow)
	b := m.scratch[:0].index(template)
	for i := range sub.ops {
		b = b.index(m.keyOf(&sub.ops[i]))
	}
	i, known := m.batchIndex[string(b)]
	if !known {
		i = len(m.batches)
		m.batches = append(m.batches, batch{ops: string(b)})
		m.batchIndex[m.batches[i].ops] = i
	}
	m.batches[i].subBatches = append(m.batches[i].subBatches, sub)
}

// templateOf returns the index of sub's template.
func (m *message) templateOf(sub *subBatch, serverNow time.Time) int {
	at := int64(-1)
	if !sub.now.IsZero() {
		at = sub.now.UnixMicro()
	}
	b := m.scratch[:0].numbers(at)
	b = b.index(len(sub.ops))
	b = b.flags(sub.refusedElsewhere)
	for i := range sub.ops {
		op := &sub.ops[i]
		b = b.index(m.limitOf(op, sub.now, serverNow))
		b = append(b, byte(op.Action))
		b = b.flags(op.Reserve, op.DryRun, op.Overdraft)
		b = b.numbers(op.Cost, op.Ticket.Cost, op.Ticket.Until, op.Ticket.At, op.Ticket.Hold)
		b = b.index(m.accountOf(op, cmp.Or(sub.now, serverNow)))
	}
	m.scratch = b
	return m.templates.indexOf(b)
}

// keyOf returns the index of op's key.
func (m *message) keyOf(op *noren.Op) int {
	if m.keyIndex[op.Key] == 0 {
		m.keys = append(m.keys, op.Key)
		m.keyIndex[op.Key] = len(m.keys)
	}
	return m.keyIndex[op.Key]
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
	b = b.numbers(l.Rate, l.Per.Microseconds(), l.Burst, capacity(l), l.Ban.Microseconds())
	b = b.period(l.Period, cmp.Or(given, serverNow))
	b = b.index(previous)
	m.limitScratch = b
	return m.limits.indexOf(b)
}

// accountOf returns the index of op's account, or 0.
func (m *message) accountOf(op *noren.Op, now time.Time) int {
	account := op.Account
	if account == nil {
		return 0
	}
	period := (*counter.Calendar)(op.Limit.Period).UsagePeriod(cmp.Or(op.Ticket.At, now.UnixMicro()))
	b := m.limitScratch[:0].numbers(account.Limit, period.Start, period.NextLength, period.ZoneOffset)
	b = b.flags(account.OnlyForFormat1)
	b = b.text(account.Key).text(account.Rule).text(account.Plan)
	b = b.index(numberBytes * len(account.Thresholds)).numbers(account.Thresholds...)
	b = b.text(account.GrantID)
	m.limitScratch = b
	return m.accounts.indexOf(b)
}

// args returns what follows the script in EVAL or EVALSHA.
func (m *message) args(receipt string, deadline time.Time) []any {
	var batches packed
	for _, b := range m.batches {
		batches = batches.index(len(b.subBatches))
		batches = append(batches, b.ops...)
	}
	args := make([]any, 0, len(m.keys)+7)
	args = append(args, len(m.keys)+1) // the receipt is a key too
	for _, key := range m.keys {
		args = append(args, key)
	}
	args = append(args, receipt, deadline.UnixMicro())
	return append(args, []byte(m.limits.packed), []byte(m.accounts.packed), []byte(m.templates.packed), []byte(batches))
}
