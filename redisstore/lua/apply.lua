-- Decides many batches in one call. Each counter is read once and written once.
--
-- KEYS are the counters, and last the call's receipt. ARGV[1] is its deadline,
-- ARGV[2] the limits, ARGV[3] the accounts, ARGV[4] the templates and ARGV[5] the
-- batches, packed as wire.go describes.
--
-- The reply is the server's time, then a decision for each op. It is the time
-- alone if that is past the deadline, or outside a period that was sent, and then
-- nothing has changed. Either way the receipt keeps it for any repeat of the call.

local LIMIT = '<BBBdddddddddddI4'
local TEMPLATE = '<dI4B'
local OP = '<I4BBBBdddddI4'
local BATCH = '<I4I4I4' -- up to its first key
local RECEIPT_LIFETIME = '86400000' -- a day, unless the node acknowledges it sooner

-- A sliding window with more room than this may have a log that is too long to read whole.
local SHORT_LOG_EVENTS = 64

-- Redis makes a script's functions anew for each call, so those for accounts are made only if it has one.
local accounting = ARGV[3] ~= '' and define_accounting()

-- Returns nil if a period was guessed wrong.
local function unpack_limits(text)
  local limits, offset = {}, 1
  while offset <= #text do
    local kind, count_refused, on_server_clock, rate, per, burst, capacity, ban,
    period_start, period_end, length, months, days, every, other, next_offset = unpack_at(LIMIT, text, offset)
    offset = next_offset
    if kind == QUOTA and on_server_clock == 1 and (server_now < period_start or server_now >= period_end) then
      if every == 0 then return nil end
      period_start = server_now - (server_now - period_start) % every
      period_end = period_start + every
    end
    limits[#limits + 1] = {
      kind = kind, count_refused = count_refused == 1, rate = rate, burst = burst, capacity = capacity, ban = ban,
      [kind == HOLDS and 'lease' or 'window'] = per,
      period_start = period_start, period_end = period_end, period_max_length = length,
      length_code = kind == QUOTA and length_code_of(months, days, every), other = limits[other],
    }
  end
  return limits
end

local function load_counters(count, limits)
  for _, l in ipairs(limits) do
    if l.kind == SLIDING and l.capacity > SHORT_LOG_EVENTS then return load_starts(count) end
  end
  return load_whole(count)
end

-- Returns an op, and the offset after it. Each batch that uses it sets its counter.
local function unpack_op(text, offset, limits, accounts)
  local limit, action, reserves, dry_run, overdraft, cost, ticket_cost, ticket_until, ticket_at, ticket_hold, account, next_offset =
    unpack_at(OP, text, offset)
  return {
    limit = limits[limit], account = accounts[account], action = action,
    reserves = reserves == 1, dry_run = dry_run == 1,
    cost = cost, room_needed = overdraft == 1 and min(cost, 1) or cost,
    ticket_cost = ticket_cost, ticket_until = ticket_until, ticket_at = ticket_at, ticket_hold = ticket_hold,
  }, next_offset
end

local function is_plain_take(op)
  return op.action == TAKE and op.cost > 0 and not op.reserves and not op.account and op.limit.kind ~= HOLDS
end

-- A template is a list of ops, with what else their batches have in common.
local function unpack_templates(text, limits)
  local accounts = accounting and accounting.unpack_accounts(ARGV[3]) or {}
  local templates, offset = {}, 1
  while offset <= #text do
    local now, count, refused
    now, count, refused, offset = unpack_at(TEMPLATE, text, offset)
    local ops = { now = now < 0 and server_now or now, refused_elsewhere = refused == 1, is_plain_take = false }
    for i = 1, count do ops[i], offset = unpack_op(text, offset, limits, accounts) end
    ops.is_plain_take = count == 1 and refused == 0 and is_plain_take(ops[1])
    templates[#templates + 1] = ops
  end
  return templates
end

-- Adds the decisions of one batch to reply. It first asks every counter and only then
-- charges any, so that a refusal by one costs nothing against the others.
local function decide(ops, now, reply)
  local refused = ops.refused_elsewhere
  local dry_run_refused = false
  for i = 1, #ops do
    local op = ops[i]
    op.fits = (op.account and accounting.prepare or prepare)(op.counter, op.limit, now, op)
    if not op.fits and op.action == TAKE then
      if op.dry_run then dry_run_refused = true else refused = true end
    end
  end
  for i = 1, #ops do
    local op = ops[i]
    local held_back = refused or (op.dry_run and dry_run_refused)
    reply[#reply + 1] = (op.account and accounting.run or run)(op.counter, op.limit, now, op, not held_back)
  end
end

local function decide_all(batches, templates, counters, reply)
  local offset = 1
  while offset <= #batches do
    local repeats, template, key
    repeats, template, key, offset = unpack_at(BATCH, batches, offset)
    local ops = templates[template]
    local now = ops.now
    for i = 1, #ops do
      if i > 1 then key, offset = unpack_at('<I4', batches, offset) end
      local op = ops[i]
      op.counter = op.action == PEEK and copy_of(counters[key]) or counters[key]
      op.counter.now = now
    end

    local op = ops[1]
    if ops.is_plain_take and prepare(op.counter, op.limit, now, op) then
      local done, packed = charge_repeatedly(op.counter, op.limit, now, op, repeats)
      repeats = repeats - done
      reply[#reply + 1] = packed
    end
    for _ = 1, repeats do decide(ops, now, reply) end
  end
end

local receipt = KEYS[#KEYS]
local earlier_reply = call('GET', receipt)
if earlier_reply then return earlier_reply end

local reply = { pack('<d', server_now) }
local limits = server_now <= tonumber(ARGV[1]) and unpack_limits(ARGV[2])
if limits then
  local counters = load_counters(#KEYS - 1, limits)
  decide_all(ARGV[5], unpack_templates(ARGV[4], limits), counters, reply)
  for i = 1, #counters do
    if counters[i].now then save(counters[i]) end -- else it was only peeked at
  end
  for _, holds in pairs(open_holds) do
    if holds.changed_at then save_holds(holds) end
  end
  if accounting then accounting.save() end
end
reply = table.concat(reply)
call('PSETEX', receipt, RECEIPT_LIFETIME, reply)
return reply
