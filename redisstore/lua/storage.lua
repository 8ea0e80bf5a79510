
-- A counter and its ban are one string: the counter alone or, if there is
-- more, that followed by the extras, any holds of format 1, and the events.
--
--   counter  kind, the three numbers of a State in entry.go, expires
--   extras   banned_until, next_ban_at, units and bytes of those holds, head
--   events   a sliding window's; for a quota, its length code and its other periods
--
-- Format 1 had no events for a quota, and leaves them alone.
local COUNTER, EXTRAS = '<Bdddd', '<dddI4I4'
local PERIOD, PERIOD_BYTES = '<dddd', 32

-- A caller that hands the time in may let it stand still.
local GIVEN_TIME_SLACK = 3600 * SECOND

local time = call('TIME')
local server_now = time[1] * SECOND + time[2]

-- Most counters never have these fields, and a smaller table is quicker to make.
local defaults = {
  __index = {
    newest_units = 0, fraction = 0,
    banned_until = 0, next_ban_at = 0,
    events = '', head = 0, saved_bytes = 0,
    inline_holds = '',
    length_code = 0, other_periods = NO_PERIODS,
  },
}

-- The field that the third number of a State holds, by kind.
local THIRD_FIELD = {
  [SLIDING] = 'newest_units', [FIXED] = 'newest_units', [HOLDS] = 'newest_units',
  [BUCKET] = 'fraction', [QUOTA] = 'period_end',
}

local function unpack_periods(c, text)
  c.length_code = unpack_at(EVENT, text)
  local others = {}
  for offset = EVENT_BYTES + 1, #text - PERIOD_BYTES + 1, PERIOD_BYTES do
    local charged_at, period_end, used, length_code = unpack_at(PERIOD, text, offset)
    others[#others + 1] = { charged_at = charged_at, period_end = period_end, used = used, length_code = length_code }
  end
  c.other_periods = others
end

local function pack_periods(c)
  local text = pack(EVENT, c.length_code, 0)
  for _, other in ipairs(c.other_periods) do
    text = text .. pack(PERIOD, other.charged_at, other.period_end, other.used, other.length_code)
  end
  return text
end

-- Whatever else an operator may have put under a counter's key counts as nothing used.
local function is_counter(value, size)
  local has_extras = size >= HEADER_BYTES and (size - HEADER_BYTES) % EVENT_BYTES == 0
  return (size == COUNTER_BYTES or has_extras) and string.byte(value) <= HOLDS
end

-- Unpacks a string of some size, of which value may be only the start. The counter's
-- field now is the time of its last op, or false if it needs no saving.
local function load(key, value, size)
  if not is_counter(value, size) then
    return setmetatable({ key = key, kind = SLIDING, at = 0, used = 0, expires = 0, size = size, now = false }, defaults)
  end
  local kind, at, used, third, expires = unpack_at(COUNTER, value)
  if size == COUNTER_BYTES then
    return setmetatable({
      key = key, kind = kind, at = at, used = used, [THIRD_FIELD[kind]] = third, expires = expires, size = size, now = false,
    }, defaults)
  end

  local banned_until, next_ban_at, _, hold_bytes, head = unpack_at(EXTRAS, value, COUNTER_BYTES + 1)
  local c = setmetatable({
    key = key, kind = kind, at = at, used = used, [THIRD_FIELD[kind]] = third, expires = expires, size = size, now = false,
    banned_until = banned_until, next_ban_at = next_ban_at,
    events = '', head = head, saved_bytes = 0, page = '', page_offset = 0,
  }, defaults)
  if #value < size then
    if kind == SLIDING and hold_bytes == 0 then
      c.saved_bytes = size - HEADER_BYTES
      return c
    end
    value = call('GET', key)
  end

  local events = sub(value, HEADER_BYTES + hold_bytes + 1)
  if kind ~= QUOTA then
    c.events = events
  elseif events ~= '' then
    unpack_periods(c, events)
  end
  if hold_bytes > 0 then c.inline_holds = sub(value, HEADER_BYTES + 1, HEADER_BYTES + hold_bytes) end
  return c
end

-- Reads all the counters whole, with few commands.
local function load_whole(count)
  local counters = {}
  for first = 1, count, 1000 do
    local values = call('MGET', unpack(KEYS, first, min(first + 999, count)))
    for i = first, first + #values - 1 do
      local value = values[i - first + 1] or ''
      counters[i] = load(KEYS[i], value, #value)
    end
  end
  return counters
end

-- Reads the counters one by one, and leaves a log of 16 events or more in Redis.
local function load_starts(count)
  local start_bytes = HEADER_BYTES + 16 * EVENT_BYTES
  local last_byte = decimal(start_bytes - 1)
  local counters = {}
  for i = 1, count do
    local key = KEYS[i]
    local value = redis.pcall('GETRANGE', key, '0', last_byte)
    if value.err then return load_whole(count) end -- only MGET passes over a key that is no string
    counters[i] = load(key, value, #value == start_bytes and call('STRLEN', key) or #value)
  end
  return counters
end

local function copy_of(c)
  local copy = {}
  for name, value in pairs(c) do copy[name] = value end
  return setmetatable(copy, defaults)
end

local ttl_texts = {} -- expiries are whole seconds, so a call has few

-- Returns the milliseconds that a key must live, or false for ever.
local function time_to_live(needed_until, now)
  if needed_until >= END_OF_TIME then return false end
  local lifetime = needed_until - now + (now == server_now and 0 or GIVEN_TIME_SLACK)
  local text = ttl_texts[lifetime] or decimal(lifetime / 1000 + 2)
  ttl_texts[lifetime] = text
  return text
end

-- Returns whether the counter's string can be changed in place. That cannot shorten it,
-- so it is written anew once half of its events have left the window.
local function can_patch(c)
  return c.head < c.saved_bytes / 2 and HEADER_BYTES + events_end(c) >= c.size
end

local function save(c)
  local key = c.key
  local needed_until = c.expires
  if c.banned_until > 0 then needed_until = max(needed_until, c.banned_until, c.next_ban_at) end
  local holds, hold_units = '', 0
  if c.inline_holds ~= '' then
    local holds_end
    holds, hold_units, holds_end = inline_holds(c, c.now)
    needed_until = max(needed_until, holds_end + 1)
  end
  if needed_until <= c.now then
    if c.size > 0 then call('DEL', key) end
    return
  end

  local ttl = time_to_live(needed_until, c.now)
  local value = pack(COUNTER, c.kind, c.at, c.used, c[THIRD_FIELD[c.kind]], c.expires)
  if c.kind == QUOTA then c.events = pack_periods(c) end
  if c.banned_until > 0 or hold_units > 0 or c.head < events_end(c) then
    if ttl and can_patch(c) then
      call('SETRANGE', key, '0', value .. pack(EXTRAS, c.banned_until, c.next_ban_at, 0, 0, c.head))
      if c.events ~= '' then call('SETRANGE', key, decimal(HEADER_BYTES + c.saved_bytes), c.events) end
      return call('PEXPIRE', key, ttl)
    end
    load_events_from(c, c.head)
    local extras = pack(EXTRAS, c.banned_until, c.next_ban_at, hold_units, #holds, 0)
    value = value .. extras .. holds .. sub(c.events, c.head - c.saved_bytes + 1)
  end
  if ttl then call('PSETEX', key, ttl, value) else call('SET', key, value) end
end

local function save_holds(h)
  if h.total == 0 then return call('DEL', h.key) end
  call('ZADD', h.key, -h.total, TOTAL)
  local ttl = time_to_live(last_lease_end(h) + 1, h.changed_at)
  if ttl then call('PEXPIRE', h.key, ttl) end
end

