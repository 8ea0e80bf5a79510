package counter

import (
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// A Ledger keeps a [Table]'s quotas, bans and usage where neither eviction nor a
// crash can reach them. Package sqlitestore has one.
type Ledger interface {
	// Salt returns random bytes that never change. IDs are derived from them.
	Salt() []byte

	// Load returns the newest record that was appended for id, committed or
	// not, or else the zero Record. It may block: the table holds no lock.
	Load(id RecordID) (Record, error)

	// Append queues records, without waiting. The function that it returns
	// waits until they are committed. If that fails, the ledger must go on
	// trying.
	Append(now time.Time, records []Record) (waitForCommit func() error)
}

// SetLedger makes a new table keep its quotas and bans in ledger, and track the changes
// of its rates for [Table.Changes]. It must be called before the table is used.
//
// trustedTime may be nil. It is given the table's time, and returns a time that has
// surely passed even if that clock runs ahead. While there is room, a rate that has been
// saved stays in memory until it has expired by both times.
func (t *Table) SetLedger(ledger Ledger, trustedTime func(now time.Time) time.Time) {
	t.ledger = ledger
	t.salt = ledger.Salt()
	for i := range t.shards {
		t.shards[i].trustedTime = trustedTime
	}
}

// A RecordID is a salted hash of a counter's name and key.
type RecordID [16]byte

// A Record is the whole state of one quota, ban or item, and replaces any earlier one.
type Record struct {
	ID    RecordID
	State State

	// LengthCode and OtherPeriods are a quota's, as in [PeriodCount].
	LengthCode   uint8
	OtherPeriods []PeriodCount

	// Item is set in place of all the above, but the ID.
	Item Item

	// Expires is the Unix second from which the record can be dropped.
	Expires int64
}

// durableID returns an ID that is the same in every table with this ledger.
func (t *Table) durableID(name, key string) counterID {
	text := make([]byte, 0, 256)
	text = append(text, t.salt...)
	text = binary.AppendUvarint(text, uint64(len(name)))
	text = append(text, name...)
	text = append(text, key...)
	sum := sha256.Sum256(text)
	return RecordID(sum[:16]).counterID()
}

func (id RecordID) counterID() counterID {
	return counterID{lo: binary.BigEndian.Uint64(id[:8]), hi: binary.BigEndian.Uint64(id[8:])}
}

func (id counterID) recordID() (record RecordID) {
	binary.BigEndian.PutUint64(record[:8], id.lo)
	binary.BigEndian.PutUint64(record[8:], id.hi)
	return record
}
