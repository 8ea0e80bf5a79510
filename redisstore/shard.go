package redisstore

import (
	"sync"
	"sync/atomic"
	"time"
)

// A shard is one primary of Redis, as this node sees it. Its keys go through an
// outage together.
type shard struct {
	store       *Store
	sender      atomic.Pointer[sender] // closed during an outage, and replaced after it
	backlog     backlog
	clockOffset atomic.Int64 // the server's clock minus ours

	mu           sync.Mutex
	inDoubt      []*call  // that an outage left without an answer
	receipts     []string // of answered calls, yet to be acknowledged
	failedTag    string   // of a key that the outage began with
	maintainedAt time.Time
	maintaining  bool
}

func newShard(store *Store) *shard {
	s := &shard{store: store}
	s.openSender()
	return s
}

func (s *shard) openSender() {
	s.sender.Store(&sender{shard: s, unanswered: map[*call]time.Duration{}})
}

func (s *shard) outage() *outage { return s.sender.Load().outage.Load() }

func (s *shard) serverNow() time.Time { return time.Now().Add(time.Duration(s.clockOffset.Load())) }

// send starts a sub-batch on its way. It finishes with decisions, or with an outage.
func (s *shard) send(sub *subBatch) {
	sub.answered.Add(1)
	if outage := s.sender.Load().enqueue(sub); outage != nil {
		s.failUnsent([]*subBatch{sub}, outage)
	}
}

// failUnsent fails sub-batches that Redis has not seen, and keeps their settlements.
func (s *shard) failUnsent(subBatches []*subBatch, o *outage) {
	for _, sub := range subBatches {
		s.backlog.keepUnsent(sub)
		sub.finish(o)
	}
}

// beginOutage closes a sender that has been failing since then, and releases all
// who wait for it.
func (s *shard) beginOutage(failing *sender, cause error, since time.Time) {
	defer s.store.health.reportFailure(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	if failing.outage.Load() != nil {
		return
	}
	outage := s.store.health.beginOutage(cause, since)
	unsent, inDoubt := failing.close(outage)
	s.failUnsent(unsent, outage)
	s.inDoubt = append(s.inDoubt, inDoubt...)
	for _, c := range inDoubt {
		s.failedTag = c.subBatches[0].slot
		for _, sub := range c.subBatches {
			sub.finish(outage)
		}
	}
}

func (s *shard) endOutage(o *outage) {
	defer s.store.health.reportServing()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.openSender()
	s.store.health.endOutage(o)
}

// read gives a call's sub-batches their decisions, and learns the server's time. It
// returns errNotRun if the call has changed nothing, and never will.
func (s *shard) read(c *call, reply string) error {
	serverNow, err := c.message.read(reply)
	s.noteAnswered(c)
	if !serverNow.IsZero() {
		s.clockOffset.Store(int64(time.Until(serverNow)))
	}
	return err
}

func (s *shard) noteAnswered(c *call) {
	if c.message.raisedEvents {
		s.store.outboxes.setDue(s.store.outboxKey(tagOf(c.receipt)), time.Time{})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.receipts = append(s.receipts, c.receipt)
}
