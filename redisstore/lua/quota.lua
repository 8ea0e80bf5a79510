-- A quota's periods, as in quota.go. The count for the present limit is in the
-- counter c, and those for other lengths of period are in c.other_periods. That
-- list is replaced, never changed, so that a peek can work on a shallow copy.

local NO_PERIODS = {}

local function length_code_of(months, days, every)
  if months > 0 then return 1 + months end
  if days > 62 then return 76 + math.floor(days / 16) end
  if days > 0 then return 13 + days end
  if every == 0 then return 1 end
  local fraction, digits = math.frexp(math.floor(every / 1000))
  return 100 + 4 * digits + math.floor(8 * fraction) - 4
end

local function owns(l, length_code, period_end)
  return length_code == l.length_code or (length_code == 0 and period_end == l.period_end)
end

-- Sets the last limit's count aside, and takes up the present one's.
local function switch_period(c, l, now)
  local others = { unpack(c.other_periods) }
  others[#others + 1] = { charged_at = c.at, period_end = c.period_end, used = c.used, length_code = c.length_code }
  c.other_periods = others
  c.at = now
  c.used = 0
  c.period_end = l.period_end
  for i, other in ipairs(others) do
    if owns(l, other.length_code, other.period_end) then
      c.at = other.charged_at
      c.used = other.used
      c.period_end = other.period_end
      table.remove(others, i)
      return
    end
    if other.used > 0 and other.charged_at >= l.period_start then
      c.used = max(c.used, other.used)
      if other.period_end <= now + l.period_max_length then c.period_end = max(c.period_end, other.period_end) end
    end
  end
end

local function enter_period(c, l, now)
  if not owns(l, c.length_code, c.period_end) then switch_period(c, l, now) end
  c.length_code = l.length_code
  if c.used == 0 then
    c.period_end = l.period_end
  elseif c.period_end <= now then
    if c.at < max(c.period_end, l.period_start) then c.used = 0 end
    c.period_end = l.period_end
  elseif c.period_end > now + l.period_max_length + CLOCK_SLACK then
    c.at = now
    c.period_end = l.period_end
  end
end

-- Enters the periods of a chain of limits, from its far end, except those with own_code.
local function enter_other_periods(c, l, now, own_code)
  if l.other then enter_other_periods(c, l.other, now, own_code) end
  if l.length_code ~= own_code then enter_period(c, l, now) end
end

-- Returns whether the period with this code, in the chain of l, began after a charge.
local function began_after(l, length_code, charged_at)
  local other = l.other
  if not other then return false end
  if other.length_code == length_code and other.period_start > charged_at then return true end
  return began_after(other, length_code, charged_at)
end

local function change_other_periods(c, l, now, op, units)
  local changed = {}
  for i, other in ipairs(c.other_periods) do
    local charged_at = other.charged_at
    local used = other.used
    local ended = other.period_end <= now
    if units > 0 then
      if ended and charged_at < other.period_end then used = 0 end
      charged_at = max(charged_at, now)
      used = min(used + units, MAX_USED)
    elseif not ended and not began_after(l, other.length_code, op.ticket_at) then
      used = max(used + units, 0)
    end
    changed[i] = { charged_at = charged_at, period_end = other.period_end, used = used, length_code = other.length_code }
  end
  c.other_periods = changed
end

local function other_periods_end(c)
  local latest = 0
  for _, other in ipairs(c.other_periods) do
    if other.used > 0 then latest = max(latest, other.period_end) end
  end
  return latest
end

