
-- A quota's grants, as in grants.go of internal/usage and of internal/counter.

local PACKED_GRANT = '<dddI4c0' -- the fields of usage.Grant

-- Returns whether the grant is new, and leaves its receipt.
local function claim_grant(c, now, op)
  local id = op.account.grant_id
  if id == '' then return true end
  local receipt = key_beside(c, 'grant') .. ':' .. redis.sha1hex(id)
  if call('GET', receipt) then return false end
  if op.cost > 0 then call('PSETEX', receipt, time_to_live(now + KEPT_FOR, now), '1') end
  return true
end

-- Returns the counter's grants whose periods are running.
local function read_grants(c, now)
  local text = call('GET', key_beside(c, 'grants')) or ''
  local grants, offset = {}, 1
  while offset <= #text do
    local g = {}
    g.period_end, g.above, g.amount, g.length_codes, offset = unpack_at(PACKED_GRANT, text, offset)
    if g.period_end > now then grants[#grants + 1] = g end
  end
  return grants
end

local function save_grants(c, grants, now)
  local packed, last_end = {}, 0
  for i, g in ipairs(grants) do
    packed[i] = pack(PACKED_GRANT, g.period_end, g.above, g.amount, #g.length_codes, g.length_codes)
    last_end = max(last_end, g.period_end)
  end
  local key, ttl = key_beside(c, 'grants'), time_to_live(last_end, now)
  if ttl then call('PSETEX', key, ttl, table.concat(packed)) else call('SET', key, table.concat(packed)) end
end

local function used_in_period_of(c, grant)
  for _, other in ipairs(c.other_periods) do
    if other.length_code == string.byte(grant.length_codes) and other.period_end == grant.period_end then return other.used end
  end
  return 0
end

-- Returns how much the counter's present length of period gets of the grants that it
-- lacks, and whether it lacked any.
local function take_up_grants(c, grants)
  local code = string.char(c.length_code)
  local amount, lacked_any = 0, false
  for _, g in ipairs(grants) do
    if not string.find(g.length_codes, code, 1, true) then
      local use_left_behind = used_in_period_of(c, g) - c.used
      amount = amount + g.amount - min(max(use_left_behind - g.above, 0), g.amount)
      g.length_codes = g.length_codes .. code
      lacked_any = true
    end
  end
  return amount, lacked_any
end

local function add_grant(grants, g)
  local last = grants[#grants]
  if last and last.period_end == g.period_end and last.length_codes == g.length_codes then
    last.amount = min(last.amount + g.amount, MAX_GRANTED)
  else
    grants[#grants + 1] = g
  end
end

-- Returns what the running row has been granted, with what it takes up from other lengths
-- of period and what op adds. Unless op is a peek, the row keeps that.
local function update_grants(c, rows, r, now, op)
  op.repeats_id = op.action == GRANT and not claim_grant(c, now, op)
  local is_new_grant = op.action == GRANT and not op.repeats_id and op.cost > 0
  local is_up_to_date = rows.kept_until == 0 or r == (rows.running or rows.last_used)
  if is_up_to_date and not is_new_grant then return r.granted end

  local grants = read_grants(c, now)
  local taken, lacked_any = take_up_grants(c, grants)
  local granted = min(r.granted + taken, MAX_GRANTED)
  if op.action == PEEK then return granted end
  if is_new_grant then
    local code = string.char(c.length_code)
    add_grant(grants, { period_end = r.period_end, above = op.account.limit + granted, amount = op.cost, length_codes = code })
    granted = min(granted + op.cost, MAX_GRANTED)
  end
  r.granted = granted
  if is_new_grant or taken > 0 then mark_changed(rows, r, now) end
  if is_new_grant or lacked_any then save_grants(c, grants, now) end
  return granted
end
