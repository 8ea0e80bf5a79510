
-- Carries out an op that has an account, as in account.go of internal/counter.

local function ready_running_row(c, rows, r, now, op, predates_rows)
  if not r.exists and predates_rows and (r.reported or op.account.only_for_format_1) then
    bill(r, c.used)
    mark_changed(rows, r, now)
  end
  r.carried_over = c.used + r.forgiven - r.used - r.unsettled
end

-- Returns whether op hands over what was served while Redis was down. It settles a ticket
-- that has a time, but was never charged.
local function is_charge_from_outage(op)
  return op.action == SETTLE and not op.reserves and op.ticket_at ~= 0 and op.ticket_cost == 0
end

-- Replaces prepare() for an op with an account. It also readies the running period's row, and
-- sets op.raised_limit, which includes what has been granted.
local function prepare_with_account(c, l, now, op)
  local is_format_1 = c.kind == QUOTA and c.length_code == 0
  prepare(c, l, now, op)
  local predates_rows = is_format_1 and c.used > 0

  local rows = rows_of(c)
  local r = find_row(rows, l, op.account, l.period_start, c.period_end)
  op.row = r
  op.settles_cleared_charge = was_reset_since(r, op.ticket_at) and not is_charge_from_outage(op)
  if op.account.only_for_format_1 and not predates_rows and not r.exists then
    op.repeats_id = false
    op.granted = MAX_GRANTED
  else
    if op.action ~= PEEK then ready_running_row(c, rows, r, now, op, predates_rows) end
    op.granted = update_grants(c, rows, r, now, op)
  end
  if op.granted > 0 then
    l = setmetatable({ burst = l.burst + op.granted, capacity = l.capacity + op.granted }, { __index = l })
  end
  op.raised_limit = l
  return fits(c, l, now, op)
end

local function post_settlement(r, op)
  local correction = op.cost - op.ticket_cost
  local forgiven = was_reset_since(r, op.ticket_at) and correction
  if op.reserves and op.ticket_at ~= 0 then
    r.unsettled = max(r.unsettled - op.ticket_cost, 0)
    r.reservations = max(r.reservations - 1, 0)
    bill(r, op.cost, forgiven)
  else
    bill(r, correction, forgiven)
  end
end

-- Enters an op in a row, and returns whether that has changed.
local function post_use(r, now, op, admitted, used_before, used_up)
  local action = op.action
  local spent_before = spent(r)
  if action == TAKE and not admitted then
    return used_up and notify_of_refusal(r, now, op)
  elseif action == TAKE and op.reserves then
    relabel(r, op.account)
    r.unsettled = min(r.unsettled + op.cost, MAX_USED)
    r.reservations = r.reservations + 1
    r.reserved_until = max(r.reserved_until, now + RESERVATION_LEASE)
  elseif action == TAKE or is_charge_from_outage(op) then
    relabel(r, op.account)
    bill(r, op.cost)
  elseif action == SETTLE then
    post_settlement(r, op)
  elseif action == RENEW then
    r.reserved_until = max(r.reserved_until, now + RESERVATION_LEASE)
  elseif used_before == 0 then -- a reset with nothing to give back
    return false
  else
    r.reset_at = now
    forgive(r, used_before)
  end

  local thresholds = op.account.thresholds
  for offset = 1, spent(r) > spent_before and #thresholds or 0, 8 do
    local threshold = unpack_at('<d', thresholds, offset)
    if crosses(r, threshold, spent_before) then notify(r, r, now, op, threshold) end
  end
  return true
end

-- Replaces run() for an op with an account, and uses its raised limit.
local function run_with_account(c, _, now, op, admitted)
  local l = op.raised_limit
  local rows = rows_of(c)
  local running = op.row
  local used_before = c.used
  local late = is_late(c, now, op)
  local used_up = op.action == TAKE and not admitted and not fits_without_holds(c, l, now, op)
  local decision = run(c, l, now, op, admitted)

  op.raised_event = false
  if op.action == GRANT then
    if op.repeats_id then decision = string.char(string.byte(decision) - ALLOWED) .. sub(decision, 2) end
  elseif op.action ~= PEEK and op.account.reported then
    local r = late and find_row(rows, l, op.account, op.account.start, op.ticket_until) or running
    if post_use(r, now, op, admitted, used_before, used_up) then mark_changed(rows, r, now) end
  end
  if running.changed and op.action ~= PEEK then rows.running = running end
  return decision .. pack('<dB', op.granted, op.raised_event and 1 or 0)
end

local function save_all_rows()
  for _, rows in pairs(open_rows) do save_rows(rows) end
end

return { unpack_accounts = unpack_accounts, prepare = prepare_with_account, run = run_with_account, save = save_all_rows }
