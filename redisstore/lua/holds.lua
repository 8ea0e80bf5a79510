
-- Holds are open reservations, or the slots of a concurrency limit. They are a
-- sorted set beside their counter, so that one costs the same however many there
-- are. Each member is an event, scored by the end of its lease. No two share that
-- time, so it identifies the hold. The member TOTAL is scored by minus their sum.

local TOTAL = 'total'

local open_holds = {} -- by their counter's key

-- Most ops never ask for these. The set has its counter's tag, and so its slot.
local function holds_of(c)
  local h = open_holds[c.key]
  if not h then
    local key = string.gsub(c.key, '1(:{.-}:)', '2%1holds:', 1)
    h = { key = key, total = 0 - (call('ZSCORE', key, TOTAL) or 0) }
    open_holds[c.key] = h
  end
  return h
end

local function last_lease_end(h)
  if h.total == 0 then return 0 end
  if not h.last_lease_end then h.last_lease_end = unpack_at(EVENT, call('ZRANGE', h.key, '-1', '-1')[1]) end
  return h.last_lease_end
end

local function expired_units(h, now)
  if h.total == 0 or h.pruned_at == now then return 0 end
  local sum = 0
  for _, member in ipairs(call('ZRANGEBYSCORE', h.key, '0', now - 1)) do
    local _, units = unpack_at(EVENT, member)
    sum = sum + units
  end
  return sum
end

-- Returns the counter's holds without those whose lease has ended.
local function live_holds(c, now)
  local h = holds_of(c)
  local expired = expired_units(h, now)
  if expired > 0 then
    call('ZREMRANGEBYSCORE', h.key, '0', now - 1)
    h.total = h.total - expired
    h.changed_at = now
  end
  h.pruned_at = now
  return h
end

-- Format 1 kept holds as events in the counter's string. They stay there until their
-- leases end, since a gateway of that format may still release them. Returns those
-- that last, their sum and the end of the last.
local function inline_holds(c, now)
  local live = {}
  local sum, latest = 0, 0
  for offset = 1, #c.inline_holds, EVENT_BYTES do
    local lease_end, units = unpack_at(EVENT, c.inline_holds, offset)
    if lease_end >= now then
      live[#live + 1] = pack(EVENT, lease_end, units)
      sum = sum + units
      latest = lease_end
    end
  end
  return table.concat(live), sum, latest
end

local function held_units(c, now, op)
  local inline = c.inline_holds == '' and 0 or select(2, inline_holds(c, now))
  if op.action ~= PEEK then return inline + live_holds(c, now).total end
  local h = holds_of(c)
  return inline + h.total - expired_units(h, now)
end

local function add(h, lease_end, units)
  call('ZADD', h.key, decimal(lease_end), pack(EVENT, lease_end, units))
end

-- Adds a hold, and returns the time that identifies it.
local function add_hold(c, now, lease_end, units)
  if units == 0 then return 0 end
  local h = live_holds(c, now)
  lease_end = max(lease_end, last_lease_end(h) + 1)
  add(h, lease_end, units)
  h.total = h.total + units
  h.last_lease_end = lease_end
  h.changed_at = now
  return lease_end
end

-- Removes up to so many units of a hold, and returns how many.
local function remove(h, lease_end, units)
  if call('ZREM', h.key, pack(EVENT, lease_end, units)) == 1 then return units end

  -- It has gone, or another of a different size has got the same lease end since a reset.
  local other = call('ZRANGEBYSCORE', h.key, lease_end, lease_end)[1]
  if not other then return 0 end
  local _, other_units = unpack_at(EVENT, other)
  call('ZREM', h.key, other)
  if other_units > units then add(h, lease_end, other_units - units) end
  return min(units, other_units)
end

local function release_hold(c, now, lease_end, units)
  local h = live_holds(c, now)
  if h.total == 0 then return end
  h.total = h.total - remove(h, lease_end, units)
  h.changed_at = now
  if lease_end == h.last_lease_end then h.last_lease_end = nil end
end

local function clear_holds(c)
  local h = holds_of(c)
  call('DEL', h.key)
  h.total = 0
  h.changed_at = nil
end

-- Holds that would outlast a new lease, as after a clock that ran ahead, all end
-- with one.
local function shorten_leases(c, now, lease)
  local h = live_holds(c, now)
  local units = h.total
  if last_lease_end(h) <= now + lease + CLOCK_SLACK then return end
  clear_holds(c)
  add_hold(c, now, now + lease, units)
end

