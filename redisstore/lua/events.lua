-- A sliding window's older events, oldest first. Each is found by its offset in bytes,
-- and those before c.head have left the window.
--
-- Lua copies and hashes every string that it makes, so a long log stays in Redis, and
-- only its ends are read. The first c.saved_bytes of it are there, unchanged. The rest
-- is the string c.events.

local PAGE_BYTES = 4 * EVENT_BYTES

local function events_end(c) return c.saved_bytes + #c.events end

local function read_saved_events(c, from, to)
  return call('GETRANGE', c.key, decimal(HEADER_BYTES + from), decimal(HEADER_BYTES + to - 1))
end

-- Returns an event's time and units. Each page that it reads is twice as long as the
-- last, so a long scan takes few commands.
local function event_at(c, offset)
  if offset >= c.saved_bytes then return unpack_at(EVENT, c.events, offset - c.saved_bytes + 1) end
  if offset < c.page_offset or offset >= c.page_offset + #c.page then
    c.page = read_saved_events(c, offset, offset + PAGE_BYTES + 2 * #c.page)
    c.page_offset = offset
  end
  return unpack_at(EVENT, c.page, offset - c.page_offset + 1)
end

-- Brings the events from an offset on into c.events, where they can be changed.
local function load_events_from(c, offset)
  if offset >= c.saved_bytes then return end
  c.events = read_saved_events(c, offset, c.saved_bytes) .. c.events
  c.saved_bytes = offset
end

-- Returns the offset of the first event that is not before a time. It searches from
-- the newest, since refunds are mostly recent.
local function first_event_from(c, time)
  local offset = events_end(c)
  while offset > c.head do
    if offset == c.saved_bytes then load_events_from(c, max(c.head, offset - PAGE_BYTES - #c.events)) end
    if event_at(c, offset - EVENT_BYTES) < time then break end
    offset = offset - EVENT_BYTES
  end
  return offset
end

-- Replaces the event at an offset, or with no units removes it.
local function replace_event(c, offset, at, units)
  load_events_from(c, offset)
  local before = offset - c.saved_bytes
  local event = units > 0 and pack(EVENT, at, units) or ''
  c.events = sub(c.events, 1, before) .. event .. sub(c.events, before + EVENT_BYTES + 1)
end

