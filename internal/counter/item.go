package counter

import (
	"crypto/sha256"
	"math/bits"
	"strconv"
	"sync"
)

// An Item is what a [Record] holds if it is no counter: a row of usage, an event, the
// receipt of a grant, or something of the ledger's own.
type Item struct {
	// List, unless it is empty, lets the item be found without its ID. Position orders a list.
	List     string
	Position int64

	Data string // never empty
}

// The lists that a table writes to, besides those of [RowList].
const (
	EventList = "events"
	GrantList = "grants" // the rows that are not reported, and each counter's grants
)

// RowList names the list for a limit's rows of one size. A row's position is the end
// of its next period, which is less than 2^sizeBits microseconds after its start. So a
// search for a time reads few rows, whatever the lengths of period.
func RowList(limit string, sizeBits int) string {
	return "usage\t" + strconv.Itoa(sizeBits) + "\t" + limit
}

// MaxSizeBits is enough for a lifetime.
const MaxSizeBits = 52

func sizeBits(microseconds int64) int { return bits.Len64(uint64(microseconds)) }

// rowPrefixBytes of a row's ID are those of its counter's, so a key's rows lie together.
const rowPrefixBytes = 9

// firstByte is the part of an ID's second half that is within that prefix.
const firstByte = 0xff << 56

// rowID ends with the period's end in milliseconds, and its length code.
func (id counterID) rowID(end int64, lengthCode uint8) counterID {
	return counterID{lo: id.lo, hi: id.hi&firstByte | uint64(end/1000)<<8 | uint64(lengthCode)}
}

// RowIDs returns the first and the last ID that a row of one counter can have.
func (t *Table) RowIDs(name, key string) (first, last RecordID) {
	first = t.durableID(name, key).recordID()
	last = first
	for i := rowPrefixBytes; i < len(first); i++ {
		first[i] = 0
		last[i] = 0xff
	}
	return first, last
}

// itemID returns the ID of an item that belongs to a counter or a row.
func (id counterID) itemID(name []byte) counterID {
	owner := id.recordID()
	sum := sha256.Sum256(append(owner[:], name...))
	return RecordID(sum[:16]).counterID()
}

// grantees are the counters that have an item in [GrantList]. Knowing them all spares every
// other counter a search for one.
type grantees struct {
	mu  sync.RWMutex
	ids map[uint64]bool // by the first half, which a row's ID shares
}

func (g *grantees) has(id counterID) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.ids[id.lo]
}

func (g *grantees) add(id counterID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ids == nil {
		g.ids = map[uint64]bool{}
	}
	g.ids[id.lo] = true
}

// RestoreGrant must be told of each item of [GrantList] before the table is used.
func (t *Table) RestoreGrant(id RecordID) { t.grantees.add(id.counterID()) }
