-- Decides many batches in one call. Each counter is read once and written once.
--
-- KEYS are the counters, and last the call's receipt. ARGV[1] is its deadline,
-- ARGV[2] the limits, ARGV[3] the batches and ARGV[4] the accounts, packed as wire.go
-- describes.
--
-- The reply is the server's time, then a decision for each op. It is the time
-- alone if that is past the deadline, or outside a period that was sent, and then
-- nothing has changed. Either way the receipt keeps it for any repeat of the call.

local LIMIT = '<BBBdddddddddddI4'
local BATCH = '<dI4I4B'
local OP = '<I4I4BBBBdddddI4'
local RECEIPT_LIFETIME = '86400000' -- a day, unless the node acknowledges it sooner

-- Returns nil if a period was guessed wrong.
local function unpack_limits(text)
  local limits, offset = {}, 1
  while offset <= #text do
    local kind, count_refused, on_server_clock, rate, per, burst, capacity, ban,
    period_start, period_end, length, months, days, every, other, next_offset = unpack_at(LIMIT, text, offset)
    offset = next_offset
    if kind == QUOTA and on_server_clock == 1 and (server_now < period_start or server_now >= period_end) then
      if every == 0 then return nil end
      period_start = server_now - fmod(fmod(server_now - period_start, every) + every, every)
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

local function load_counters(count)
  local counters = {}
  for first = 1, count, 1000 do
    local values = call('MGET', unpack(KEYS, first, min(first + 999, count)))
    for i = first, first + #values - 1 do counters[i] = load(KEYS[i], values[i - first + 1]) end
  end
  return counters
end

-- Fills op from the packed text, and returns the offset after it.
local function unpack_op(op, text, offset, limits, counters, accounts)
  local key, limit, reserves, dry_run, overdraft, account
  key, limit, op.action, reserves, dry_run, overdraft,
  op.cost, op.ticket_cost, op.ticket_until, op.ticket_at, op.ticket_hold, account, offset = unpack_at(OP, text, offset)
  op.counter = counters[key]
  op.limit = limits[limit]
  op.account = accounts[account]
  op.reserves = reserves == 1
  op.dry_run = dry_run == 1
  op.room_needed = overdraft == 1 and min(op.cost, 1) or op.cost
  if op.action == PEEK then op.counter = copy_of(op.counter) end
  return offset
end

local function is_plain_take(op)
  return op.action == TAKE and op.cost > 0 and not op.reserves and not op.account and op.limit.kind ~= HOLDS
end

-- Adds the decisions of one batch to reply. It first asks every counter and only then
-- charges any, so that a refusal by one costs nothing against the others.
local function decide(ops, count, now, refused, reply)
  local dry_run_refused = false
  for i = 1, count do
    local op = ops[i]
    op.fits = (op.account and prepare_with_account or prepare)(op.counter, op.limit, now, op)
    if not op.fits and op.action == TAKE then
      if op.dry_run then dry_run_refused = true else refused = true end
    end
  end
  for i = 1, count do
    local op = ops[i]
    local held_back = refused or (op.dry_run and dry_run_refused)
    reply[#reply + 1] = (op.account and run_with_account or run)(op.counter, op.limit, now, op, not held_back)
  end
end

local function decide_all(batches, limits, counters, reply)
  local accounts = unpack_accounts(ARGV[4])
  local ops = {} -- reused from batch to batch
  local offset = 1
  while offset <= #batches do
    local now, count, repeats, refused_elsewhere
    now, count, repeats, refused_elsewhere, offset = unpack_at(BATCH, batches, offset)
    if now < 0 then now = server_now end
    for i = 1, count do
      local op = ops[i] or {}
      ops[i] = op
      offset = unpack_op(op, batches, offset, limits, counters, accounts)
      op.counter.now = now
    end

    local only = count == 1 and refused_elsewhere == 0 and ops[1]
    if only and is_plain_take(only) and prepare(only.counter, only.limit, now, only) then
      local done, packed = charge_repeatedly(only.counter, only.limit, now, only, repeats)
      repeats = repeats - done
      reply[#reply + 1] = packed
    end
    for _ = 1, repeats do decide(ops, count, now, refused_elsewhere == 1, reply) end
  end
end

local receipt = KEYS[#KEYS]
local earlier_reply = call('GET', receipt)
if earlier_reply then return earlier_reply end

local reply = { pack('<d', server_now) }
local limits = server_now <= tonumber(ARGV[1]) and unpack_limits(ARGV[2])
if limits then
  local counters = load_counters(#KEYS - 1)
  decide_all(ARGV[3], limits, counters, reply)
  for _, counter in ipairs(counters) do
    if counter.now then save(counter) end -- else it was only peeked at
  end
  for _, holds in pairs(open_holds) do
    if holds.changed_at then save_holds(holds) end
  end
  for _, rows in pairs(open_rows) do save_rows(rows) end
end
reply = table.concat(reply)
call('PSETEX', receipt, RECEIPT_LIFETIME, reply)
return reply
