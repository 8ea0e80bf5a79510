-- Carries out one op on a counter, its holds and its ban.

local ALLOWED, BUSY, BANNED, CHARGED = 1, 2, 4, 8
local BUSY_RETRY = SECOND
local RESERVATION_LEASE = 300 * SECOND

-- flags, used, delay, retry, refill, reset, the ticket's until and hold
local DECISION = '<Bddddddd'
-- The commonest decision is a charge with room to spare. A run of equal ones is sent
-- as one: flags, how many, the counter's used and fraction, and then a bucket's at or
-- the time when any other limit has fully reset.
local REPEATED_CHARGE, REPEATED = '<BI4ddd', 16

-- Moves a ban back from the future of a clock that ran ahead. It began no sooner
-- than the counter's last charge, and lasts no longer than the limit's ban.
local function bring_ban_back(c, l, now)
  local ahead = l.ban > 0 and max(0, c.banned_until - l.ban - now) or c.at - now
  c.banned_until = max(0, c.banned_until - ahead)
  c.next_ban_at = max(0, c.next_ban_at - ahead)
end

local function fits(c, l, now, op)
  return c.used + op.room_needed <= l.capacity and (l.ban == 0 or now >= c.banned_until)
end

-- Returns whether op is about a charge whose period has ended, and has an account.
local function is_late(c, now, op)
  if not op.account or op.ticket_at == 0 or op.ticket_until == c.period_end then return false end
  return op.ticket_until <= max(now, c.at)
end

-- Brings the counter up to now, and returns whether op's cost fits.
local function prepare(c, l, now, op)
  if l.kind == HOLDS then
    if op.action ~= PEEK then shorten_leases(c, now, l.lease) end
    return held_units(c, now, op) + op.cost <= l.capacity
  end
  if c.banned_until > 0 and c.at > now + CLOCK_SLACK then bring_ban_back(c, l, now) end
  if c.expires <= now then
    restart(c, l, now, 0)
  else
    if c.kind ~= l.kind then restart(c, l, c.at, c.used) end
    advance(c, l, now)
  end
  if l.other then
    enter_other_periods(c, l.other, now, l.length_code)
    enter_period(c, l, now)
  end
  c.kind = l.kind
  return fits(c, l, now, op)
end

local function longer(a, b)
  return (a == NEVER or b == NEVER) and NEVER or max(a, b)
end

-- Carries out op under a concurrency limit, and returns the packed decision.
local function run_on_slots(c, l, now, op, admitted)
  local action = op.action
  local flags = ALLOWED
  local retry, lease_end = 0, 0
  if action == TAKE and admitted then
    flags = ALLOWED + CHARGED
    lease_end = add_hold(c, now, now + l.lease, op.cost)
  elseif action == RENEW then
    flags = ALLOWED + CHARGED
    lease_end = add_hold(c, now, now + l.lease, op.ticket_cost)
  elseif action <= PEEK and op.cost > l.capacity then
    flags = 0
    retry = NEVER
  elseif action <= PEEK and not op.fits then
    flags = BUSY
    retry = BUSY_RETRY
  end
  local used = held_units(c, now, op)
  local refill = used >= l.capacity and BUSY_RETRY or 0
  local reset = used > 0 and BUSY_RETRY or 0
  return pack(DECISION, flags, used, 0, retry, refill, reset, 0, lease_end)
end

-- Returns whether op's cost would fit if every open reservation were refunded.
local function fits_without_holds(c, l, now, op)
  if c.used + op.room_needed <= l.capacity then return true end -- spares reading the holds
  return max(0, c.used - held_units(c, now, op)) + op.room_needed <= l.capacity
end

-- Bans a key that has been refused, if its limit has a ban and one is due.
local function start_ban(c, l, now, cost)
  if l.ban == 0 or cost > l.capacity then return end
  if now < max(c.banned_until, c.next_ban_at) then return end
  c.banned_until = now + l.ban
  c.next_ban_at = free_at(c, l, c.used + cost - l.capacity)
end

-- Answers a peek, or a take that is not to be charged. Returns the wait, and
-- whether only holds cause it.
local function refuse(c, l, now, op)
  local is_take = op.action == TAKE
  local deserves_ban = is_take and not fits_without_holds(c, l, now, op)
  if is_take and l.count_refused then charge_refused(c, l, now, op.room_needed) end
  if deserves_ban then start_ban(c, l, now, op.room_needed) end
  local retry = wait_for(c, l, now, l.capacity - op.room_needed)
  if retry ~= 0 and fits_without_holds(c, l, now, op) then
    return retry == NEVER and BUSY_RETRY or min(retry, BUSY_RETRY), true
  end
  return retry, false
end

-- Ends an op that has changed the count by so much. Returns when the limit has
-- fully reset.
local function finish(c, l, now, op, change)
  local reset_at = now
  local needed_until = 0
  if c.used > 0 then
    reset_at = free_at(c, l, c.used)
    needed_until = reset_at
  end
  if l.kind == QUOTA and c.other_periods[1] then
    change_other_periods(c, l, now, op, change)
    needed_until = max(needed_until, other_periods_end(c))
  end
  local rounded = needed_until + SECOND - 1
  c.expires = needed_until < END_OF_TIME and rounded - rounded % SECOND or END_OF_TIME
  return reset_at
end

-- Charges op's cost as often as that leaves room to spare, but at most count times.
-- Returns how often, and the packed run.
local function charge_repeatedly(c, l, now, op, count)
  local cost = op.cost
  local room = l.burst - 1 - c.used
  if room < cost then return 0 end
  if room < cost * count then count = divide(room, cost) end
  charge(c, l, now, cost * count)
  local reset_at = finish(c, l, now, op, cost * count)
  return count, pack(REPEATED_CHARGE, REPEATED, count, c.used, c.fraction, l.kind == BUCKET and c.at or reset_at)
end

-- Carries out op on a prepared counter, and returns the packed decision.
local function run(c, l, now, op, admitted)
  local action = op.action
  if action == RESET then
    clear_holds(c)
    c.inline_holds = ''
  elseif action >= SETTLE and op.ticket_hold ~= 0 then
    release_hold(c, now, op.ticket_hold, op.ticket_cost)
  end
  if l.kind == HOLDS then return run_on_slots(c, l, now, op, admitted) end

  local flags = ALLOWED
  local delay, retry = 0, 0
  local busy = false
  local charged = action == TAKE and admitted
  local used_before = c.used
  if charged then
    flags = ALLOWED + CHARGED
    charge(c, l, now, op.cost)
    local overdrawn = op.cost - op.room_needed -- is for later requests to wait out
    if c.used > l.burst and op.cost > 0 then delay = wait_for(c, l, now, l.burst + overdrawn) end
  elseif action <= PEEK then
    flags = op.fits and ALLOWED or 0
    retry, busy = refuse(c, l, now, op)
  elseif action == SETTLE then
    local was_cleared = op.account and op.settles_cleared_charge
    if not was_cleared and not is_late(c, now, op) then settle(c, l, now, op) end
  elseif action == RESET then
    restart(c, l, now, 0)
    c.banned_until = 0
    c.next_ban_at = 0
  end

  local used = c.used
  local refill = 0
  local reset_at = finish(c, l, now, op, used - used_before)
  local reset = reset_at == END_OF_TIME and NEVER or reset_at - now
  if used >= l.burst then refill = wait_for(c, l, now, l.burst - 1) end

  if l.ban > 0 and c.banned_until > now then
    local wait = c.banned_until - now
    if flags == 0 then retry = longer(wait_for(c, l, now, l.capacity - op.room_needed), wait) end
    flags = flags + BANNED
    refill = longer(refill, wait)
    reset = longer(reset, wait)
  elseif busy then
    flags = flags + BUSY
  end

  local ticket_until, hold = 0, 0
  if charged then
    ticket_until = op.account and c.period_end or reset_at
    if op.reserves then hold = add_hold(c, now, min(ticket_until, now + RESERVATION_LEASE), op.cost) end
  elseif action == RENEW then
    flags = flags + CHARGED
    ticket_until = op.ticket_until
    hold = op.ticket_hold
    if ticket_until > now then hold = add_hold(c, now, min(ticket_until, now + RESERVATION_LEASE), op.ticket_cost) end
  end
  return pack(DECISION, flags, used, delay, retry, refill, reset, ticket_until, hold)
end
