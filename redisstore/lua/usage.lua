
-- A quota's rows of usage, as in internal/usage.
-- They lie beside their counter, in its slot:
--
--   usage:NAME     the row that was last used, after the longest span of any row, from its
--                  start to its next period's end, and the time until which any is kept
--   periods:NAME   the other rows, scored by the end of their next period. It may also
--                  have an older state of the one that was last used
--   grants:NAME    the grants that another length of period may yet take up
--   grant:NAME:ID  the receipt of a grant
--   events         scored by when they are due. It has the tag of the call's receipt
--
-- A row is its length code and the numbers of Row.Numbers, then its key, rule and plan
-- as texts, and then its notices. An event is its threshold and its time, and a row.

local ACCOUNT = '<ddddBI4c0I4c0I4c0I4c0I4c0'
local ROWS_HEADER, ROWS_HEADER_BYTES = '<dd', 16
local ROW_NUMBERS, ROW_NUMBERS_BYTES = '<ddddddddddddddd', 120
local LABEL = '<I4c0I4c0I4c0'
local NOTICE, NOTICE_BYTES = '<dd', 16

local UNLIMITED, USED_UP = -1, 100
local MAX_GRANTED = 1e15
local KEPT_FOR, KEPT_PERIODS = 400 * 86400 * SECOND, 1000
local OUTBOX_LIFETIME = '172800000'

local function unpack_accounts(text)
  local accounts, offset = {}, 1
  while offset <= #text do
    local limit, start, next_length, zone_offset, only_for_format_1, key, rule, plan, thresholds, grant_id, next_offset =
      unpack_at(ACCOUNT, text, offset)
    offset = next_offset
    accounts[#accounts + 1] = {
      limit = limit, start = start, next_length = next_length, zone_offset = zone_offset,
      label = pack(LABEL, #key, key, #rule, rule, #plan, plan), reported = key ~= '',
      thresholds = thresholds, grant_id = grant_id, only_for_format_1 = only_for_format_1 == 1,
    }
  end
  return accounts
end

local function unpack_row(text, offset)
  local r = { exists = true }
  r.length_code, r.start, r.period_end, r.next_length, r.zone_offset, r.limit, r.granted, r.forgiven, r.reset_at,
  r.used, r.overage, r.unsettled, r.carried_over, r.reservations, r.reserved_until = unpack_at(ROW_NUMBERS, text, offset)
  local label_offset = offset + ROW_NUMBERS_BYTES
  local key, _, _, notices_offset = unpack_at(LABEL, text, label_offset)
  r.reported = key ~= ''
  r.label = sub(text, label_offset, notices_offset - 1)
  r.notices = sub(text, notices_offset)
  return r
end

-- Packs a row without its notices, and with the limit and label of shown.
local function pack_row(r, shown)
  return pack(ROW_NUMBERS, r.length_code, r.start, r.period_end, r.next_length, r.zone_offset, shown.limit, r.granted,
    r.forgiven, r.reset_at, r.used, r.overage, r.unsettled, r.carried_over, r.reservations, r.reserved_until) .. shown.label
end

local function key_beside(c, kind)
  return (string.gsub(c.key, '1(:{.-}:)', '2%1' .. kind .. ':', 1))
end

local open_rows = {} -- by their counter's key

-- The list of a counter's rows has those that this call has needed, the last used first.
local function rows_of(c)
  local rows = open_rows[c.key]
  if rows then return rows end
  rows = { counter = c, key = key_beside(c, 'usage'), longest_span = 0, kept_until = 0 }
  local value = call('GET', rows.key)
  if value then
    rows.longest_span, rows.kept_until = unpack_at(ROWS_HEADER, value)
    rows[1] = unpack_row(value, ROWS_HEADER_BYTES + 1)
    rows.last_used = rows[1]
  end
  open_rows[c.key] = rows
  return rows
end

-- Returns the member of periods that holds a row, if there is one.
local function find_member(rows, length_code, period_end)
  if rows.kept_until == 0 then return nil end
  local key = key_beside(rows.counter, 'periods')
  for _, member in ipairs(call('ZRANGEBYSCORE', key, period_end, period_end + rows.longest_span)) do
    local member_code, _, member_end = unpack_at(ROW_NUMBERS, member)
    if member_code == length_code and member_end == period_end then return member end
  end
end

local function relabel(r, account)
  r.limit = account.limit
  r.label = account.label
  r.reported = account.reported
end

-- Returns a period's row. One that does not exist yet is begun anew each time.
local function find_row(rows, l, account, period_start, period_end)
  for _, r in ipairs(rows) do
    if r.length_code == l.length_code and r.period_end == period_end then return r end
  end
  local member = find_member(rows, l.length_code, period_end)
  if member then
    rows[#rows + 1] = unpack_row(member, 1)
    return rows[#rows]
  end
  local r = {
    length_code = l.length_code, start = period_start, period_end = period_end,
    next_length = account.next_length, zone_offset = account.zone_offset, notices = '',
    granted = 0, forgiven = 0, reset_at = 0,
    used = 0, overage = 0, unsettled = 0, carried_over = 0, reservations = 0, reserved_until = 0,
  }
  relabel(r, account)
  return r
end

local function mark_changed(rows, r, now)
  if not r.exists then rows[#rows + 1] = r end
  r.exists = true
  r.changed = true
  rows.changed_at = now
  local kept_for = r.reported and min(KEPT_FOR, KEPT_PERIODS * r.next_length) or 0
  rows.kept_until = max(rows.kept_until, r.period_end + kept_for)
  rows.longest_span = max(rows.longest_span, r.period_end + r.next_length - r.start)
end

local function set_aside(rows, r, ttl)
  local key = key_beside(rows.counter, 'periods')
  local outdated = find_member(rows, r.length_code, r.period_end)
  if outdated then call('ZREM', key, outdated) end
  call('ZADD', key, r.period_end + r.next_length, pack_row(r, r) .. r.notices)
  call('ZREMRANGEBYSCORE', key, '0', rows.changed_at - KEPT_FOR)
  call('ZREMRANGEBYRANK', key, '0', -KEPT_PERIODS - 1)
  if ttl then call('PEXPIRE', key, ttl) end
end

local function save_rows(rows)
  if not rows.changed_at or rows.kept_until <= rows.changed_at then return end
  local ttl = time_to_live(rows.kept_until, rows.changed_at)
  local newest = rows.running or rows.last_used or rows[1]
  for _, r in ipairs(rows) do
    if r ~= newest and (r.changed or r == rows.last_used) then set_aside(rows, r, ttl) end
  end
  local value = pack(ROWS_HEADER, rows.longest_span, rows.kept_until) .. pack_row(newest, newest) .. newest.notices
  if ttl then call('PSETEX', rows.key, ttl, value) else call('SET', rows.key, value) end
end

local function spent(r) return r.used + r.carried_over end

local function allowance(r, limit) return limit + r.granted + r.forgiven end

local function excess(r)
  if r.limit == UNLIMITED then return 0 end
  return max(0, spent(r) - allowance(r, r.limit))
end

local function forgive(r, units) r.forgiven = min(max(r.forgiven + units, 0), MAX_USED / 2) end

local function was_reset_since(r, charged_at) return charged_at ~= 0 and charged_at < r.reset_at end

-- Adds settled use. If forgiven is given, it corrects what resets have given back.
local function bill(r, units, forgiven)
  local excess_before = excess(r)
  if forgiven then forgive(r, forgiven) end
  r.used = min(max(r.used + units, 0), MAX_USED)
  r.overage = min(max(r.overage + excess(r) - excess_before, 0), r.used)
end

-- Returns whether the row has raised an event for a threshold: at this allowance or, if
-- none is given, at any.
local function has_notice(r, threshold, at_allowance)
  for offset = 1, #r.notices, NOTICE_BYTES do
    local noted_threshold, noted_allowance = unpack_at(NOTICE, r.notices, offset)
    if noted_threshold == threshold and noted_allowance == (at_allowance or noted_allowance) then return true end
  end
  return false
end

local function crosses(r, threshold, before)
  if r.limit == UNLIMITED then return false end
  local hundreds, rest = divide(allowance(r, r.limit), 100)
  local mark = hundreds * threshold + divide(rest * threshold + 99, 100)
  return spent(r) >= mark and (before < mark or not has_notice(r, threshold))
end

-- Raises an event with the limit and label of shown, unless the row has raised it already.
local function notify(r, shown, now, op, threshold)
  local amount = allowance(r, shown.limit)
  if has_notice(r, threshold, amount) then return false end
  r.notices = r.notices .. pack(NOTICE, threshold, amount)
  local outbox = string.gsub(KEYS[#KEYS], 'call:[^:]*$', 'events')
  call('ZADD', outbox, '0', pack('<dd', threshold, now) .. pack_row(r, shown))
  call('PEXPIRE', outbox, OUTBOX_LIFETIME)
  op.raised_event = true
  return true
end

local function notify_of_refusal(r, now, op)
  local account = op.account
  if account.limit == UNLIMITED then return false end
  for offset = 1, #account.thresholds, 8 do
    if unpack_at('<d', account.thresholds, offset) == USED_UP then return notify(r, account, now, op, USED_UP) end
  end
  return false
end
