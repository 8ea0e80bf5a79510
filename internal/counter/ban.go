package counter

// loadBan reads the key's ban. If a clock that ran ahead has dated it in the future,
// it starts again now.
func (o *operation) loadBan() {
	o.storedBan, _ = o.shard.find(o.counter.id.banID())
	if o.storedBan == nil {
		return
	}
	o.ban = o.storedBan.ban()
	ahead := o.ban.startedAt - o.now
	if ahead <= clockSlack {
		return
	}
	o.ban.startedAt -= ahead
	o.ban.bannedUntil -= ahead
	o.ban.nextBanAt -= ahead
	if o.Action != Peek {
		o.saveBan(o.ban)
	}
}

// startBan bans a key that has been refused, if its limit has a ban and one is due.
// A cost that could never fit earns none.
func (o *operation) startBan() {
	if o.Limit.Ban == 0 || o.roomNeeded() > o.counter.capacity {
		return
	}
	if o.now < max(o.ban.bannedUntil, o.ban.nextBanAt) {
		return
	}
	excess := o.counter.used + o.roomNeeded() - o.counter.capacity
	o.saveBan(ban{
		startedAt:   o.now,
		bannedUntil: o.now + o.Limit.Ban,
		nextBanAt:   o.counter.freeAt(excess),
	})
}

// saveBan replaces the key's ban. The zero ban lifts it.
func (o *operation) saveBan(b ban) {
	o.ban = b
	if o.storedBan == nil {
		if b.bannedUntil <= 0 || o.shard.full() {
			return
		}
		o.storedBan, _ = o.shard.insert(o.counter.id.banID())
	}
	e := o.storedBan
	e.state = b.pack()
	e.expires = expiry(max(b.bannedUntil, b.nextBanAt))
	e.kind = banKind
	e.pinned = true
}

// describeBan corrects a decision for a ban that is running.
func (o *operation) describeBan(out *Decision) {
	wait := timeUntil(o.now, o.ban.bannedUntil)
	out.Banned = true
	out.Busy = false
	out.Remaining = 0
	out.RefillAfter = max(out.RefillAfter, wait)
	out.ResetAfter = max(out.ResetAfter, wait)
	if !out.Allowed {
		waitForRoom := o.counter.waitFor(o.now, o.counter.capacity-o.roomNeeded())
		out.RetryAfter = max(waitForRoom, wait)
	}
}
