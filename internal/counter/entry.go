package counter

// An entry is a stored counter, set of holds or ban. It takes 48 bytes, and has no
// pointer for the garbage collector to follow.
type entry struct {
	id         counterID
	state      State
	expires    uint32 // the Unix second from which the entry no longer matters
	kind       Kind
	rank       uint8 // lower ranks are evicted first; see evictionRank
	lengthCode uint8 // of a quota's period
	pinned     bool  // never to be evicted
}

func (e *entry) isRate() bool { return e.kind.isRate() }

func (e *entry) expired(now int64) bool { return int64(e.expires)*second <= now }

// expiry rounds a time up to the second that an entry can hold.
func expiry(at int64) uint32 {
	return uint32(min(uint64(at+second-1)/second, LastSecond))
}

// A State is a count or a ban, packed into three numbers so that every kind of entry
// has one size. Stores save the numbers as they are. Only this file gives them meaning.
type State [3]int64

// A count is what a counter knows of its key, apart from a log or other periods.
type count struct {
	// at is the latest time that the count has taken in. Only a charge moves it in a
	// sliding window or a quota, so there it is the time of the newest charge.
	at   int64
	used int64 // units that count at that time

	newestUnits int64 // Sliding and Holds: the units of the newest event
	fraction    int64 // Bucket: how much of the next unit has refilled, in 1/window
	periodEnd   int64 // Quota: when the running period ends
}

// unpack reads a state of the given kind into an empty count.
func (c *count) unpack(state *State, kind Kind) {
	c.at = state[0]
	c.used = state[1]
	switch kind {
	case Bucket:
		c.fraction = state[2]
	case Quota:
		c.periodEnd = state[2]
	default:
		c.newestUnits = state[2]
	}
}

func (c *count) pack(state *State, kind Kind) {
	state[0] = c.at
	state[1] = c.used
	switch kind {
	case Bucket:
		state[2] = c.fraction
	case Quota:
		state[2] = c.periodEnd
	default:
		state[2] = c.newestUnits
	}
}

func (e *entry) count() (c count) {
	c.unpack(&e.state, e.kind)
	return c
}

// A ban keeps a key refused for a time.
type ban struct {
	startedAt   int64
	bannedUntil int64

	// nextBanAt is when the counter has room again. No new ban starts before that,
	// so that further refusals cannot extend this one.
	nextBanAt int64
}

func (b ban) pack() State { return State{b.bannedUntil, b.startedAt, b.nextBanAt} }

func (e *entry) ban() ban {
	return ban{bannedUntil: e.state[0], startedAt: e.state[1], nextBanAt: e.state[2]}
}

// sameApartFromTime compares all but a quota's time of last charge, which is not worth
// a commit alone, or a ban's end, which never changes alone.
func (s State) sameApartFromTime(other State) bool {
	return s[1] == other[1] && s[2] == other[2]
}
