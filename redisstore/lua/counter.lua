-- The algorithms.
--
-- A counter has the fields of a count in entry.go: at, used, and by its kind one of
-- newest_units, fraction and period_end. events.lua has a sliding window's older events.

local LONGEST_REFILL = 100 * 365 * 24 * 3600e6
local EXACT_EVENTS, WINDOW_SLICES = 1024, 1000

local function divide(a, b)
  local remainder = a % b
  return (a - remainder) / b, remainder
end

-- Brings a remainder of less than twice the divisor below it.
local function carry(quotient, remainder, divisor)
  if remainder >= divisor then return quotient + 1, remainder - divisor end
  return quotient, remainder
end

-- Returns (a*b + add) / divisor and the remainder, or ceiling and 0 above it.
local function mul_add_div(a, b, add, divisor, ceiling)
  local sum = a * b + add
  local quotient, remainder
  if sum < 2 ^ 53 then
    remainder = sum % divisor
    quotient = (sum - remainder) / divisor
  elseif sum / divisor > ceiling * 1.01 then
    return ceiling, 0
  else
    -- Long multiplication by the bits of a, dividing as it goes.
    quotient, remainder = divide(add, divisor)
    local b_quotient, b_remainder = divide(b, divisor)
    while a > 0 do
      if a % 2 == 1 then
        a = a - 1
        quotient, remainder = carry(quotient + b_quotient, remainder + b_remainder, divisor)
      end
      a = a / 2
      b_quotient, b_remainder = carry(b_quotient * 2, b_remainder * 2, divisor)
    end
  end
  if quotient > ceiling then return ceiling, 0 end
  return quotient, remainder
end

-- Forgets all history, and counts the used units as charged at the given time.
local function restart(c, l, at, used)
  c.at = at
  c.used = used
  if events_end(c) > 0 then
    c.events = ''
    c.head = 0
    c.saved_bytes = 0
  end
  if l.kind == SLIDING then
    c.newest_units = used
  elseif l.kind == FIXED then
    c.newest_units = 0
  elseif l.kind == BUCKET then
    c.fraction = 0
  else
    c.period_end = l.period_end
    c.length_code = l.length_code
    c.other_periods = NO_PERIODS
    if at < l.period_start then c.used = 0 end
  end
end

-- Takes whole units off a bucket's level, and sets its fraction.
local function lower(c, units, fraction)
  if units >= c.used then
    c.used = 0
    c.fraction = 0
  else
    c.used = c.used - units
    c.fraction = fraction
  end
end

-- Frees the units that have stopped counting by now.
local function advance(c, l, now)
  local kind, window = l.kind, l.window
  if kind <= BUCKET and c.at > now + CLOCK_SLACK then restart(c, l, now, c.used) end
  if kind == BUCKET then
    if c.fraction >= window then c.fraction = 0 end
    if now > c.at then
      lower(c, mul_add_div(now - c.at, l.rate, c.fraction, window, MAX_USED))
      c.at = now
    end
  elseif kind == SLIDING then
    if c.at + window <= now then return restart(c, l, c.at, 0) end
    for offset = c.head, events_end(c) - 1, EVENT_BYTES do
      local at, units = event_at(c, offset)
      if at + window > now then break end
      c.used = c.used - units
      c.head = offset + EVENT_BYTES
    end
  elseif kind == FIXED then
    if now >= c.at - c.at % window + window then c.used = 0 end
    if now > c.at then c.at = now end
  else
    enter_period(c, l, now)
  end
end

-- Returns when so many of the used units will have become free.
local function free_at(c, l, units)
  local kind, window = l.kind, l.window
  if kind == BUCKET then
    local rate = l.rate
    if rate == 0 then return c.at + window end
    return c.at + mul_add_div(units - 1, window, window - c.fraction + rate - 1, rate, LONGEST_REFILL)
  elseif kind == SLIDING then
    if units <= c.used - c.newest_units then
      for offset = c.head, events_end(c) - 1, EVENT_BYTES do
        local at, event_units = event_at(c, offset)
        units = units - event_units
        if units <= 0 then return at + window end
      end
    end
    return c.at + window
  elseif kind == FIXED then
    return c.at - c.at % window + window
  end
  return c.period_end
end

-- Returns how long until no more than level units are used.
local function wait_for(c, l, now, level)
  if c.used <= level then return 0 end
  if level < 0 then return NEVER end
  local at = free_at(c, l, c.used - level)
  return at == END_OF_TIME and NEVER or at - now
end

local function slice_length(l)
  return (divide(l.window + WINDOW_SLICES - 1, WINDOW_SLICES))
end

-- Returns whether a charge at a later time is kept apart from the newest event.
local function starts_event(c, l, now)
  if c.newest_units == 0 then return false end
  if (events_end(c) - c.head) / EVENT_BYTES + 1 < EXACT_EVENTS then return true end
  return now - now % slice_length(l) > c.at
end

local function charge(c, l, now, cost)
  if cost > MAX_USED - c.used then cost = MAX_USED - c.used end
  if l.kind == SLIDING and cost > 0 then
    if now > c.at then
      if starts_event(c, l, now) then
        c.events = c.events .. pack(EVENT, c.at, c.newest_units)
        c.newest_units = 0
      end
      c.at = now
    end
    c.newest_units = c.newest_units + cost
  elseif l.kind == QUOTA and cost > 0 and now > c.at then
    c.at = now
  end
  c.used = c.used + cost
end

local function drop_oldest(c, units)
  c.used = c.used - units
  while c.head < events_end(c) do
    local at, event_units = event_at(c, c.head)
    if event_units > units then
      if units > 0 then replace_event(c, c.head, at, event_units - units) end
      return
    end
    units = units - event_units
    c.head = c.head + EVENT_BYTES
  end
  c.newest_units = c.newest_units - units
end

local function charge_refused(c, l, now, cost)
  local ceiling = max(l.capacity, c.used)
  charge(c, l, now, min(cost, l.capacity))
  if c.used <= ceiling then return end
  if l.kind == SLIDING then return drop_oldest(c, c.used - ceiling) end
  c.used = ceiling
  if l.kind == BUCKET then c.fraction = 0 end
end

-- Refunds units of the sliding window's charge that was made at a time.
local function refund_event(c, l, charged_at, units)
  local offset = first_event_from(c, charged_at)
  if offset < events_end(c) then
    local at, event_units = event_at(c, offset)
    if at < charged_at + slice_length(l) then
      units = min(units, event_units)
      c.used = c.used - units
      replace_event(c, offset, at, event_units - units)
    end
  elseif charged_at <= c.at and c.at < charged_at + slice_length(l) then
    units = min(units, c.newest_units)
    c.used = c.used - units
    c.newest_units = c.newest_units - units
    if c.newest_units == 0 and offset > c.head then
      c.at, c.newest_units = event_at(c, offset - EVENT_BYTES)
      replace_event(c, offset - EVENT_BYTES, 0, 0)
    end
  end
end

-- Gives back only what has not refilled yet, since the rest may have been spent again.
local function refund_bucket(c, l, counts_until, refund)
  local time_left = max(0, counts_until - c.at)
  local units, fraction = mul_add_div(time_left, l.rate, c.fraction, l.window, MAX_USED)
  local exceeds_refund = units > refund or (units == refund and fraction > c.fraction)
  if exceeds_refund then return lower(c, refund, c.fraction) end
  lower(c, units, fraction)
end

-- Corrects the charge behind op's ticket to op's cost.
local function settle(c, l, now, op)
  local refund = op.ticket_cost - op.cost
  local counts_until = op.ticket_until
  if refund <= 0 then return charge(c, l, now, -refund) end
  if c.used == 0 or counts_until <= now then return end
  if l.kind == SLIDING then
    refund_event(c, l, counts_until - l.window, refund)
  elseif l.kind == BUCKET then
    refund_bucket(c, l, counts_until, refund)
  elseif counts_until > c.at then
    c.used = c.used - min(refund, c.used)
  end
end
