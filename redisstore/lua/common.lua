-- These files make one script, which mirrors internal/counter. A test holds the
-- two to the same decisions, field for field. Times are Unix microseconds. Every
-- number is an integer below 2^53, where Lua's floats are exact, and so is %.
--
-- Throughout, c is a counter, l is a limit and h is a counter's holds.

local min, max = math.min, math.max
local pack, unpack_at, sub = struct.pack, struct.unpack, string.sub
local call, setmetatable = redis.call, setmetatable

local SLIDING, FIXED, BUCKET, QUOTA, HOLDS = 0, 1, 2, 3, 4
local TAKE, PEEK, SETTLE, RENEW, RESET, GRANT = 0, 1, 2, 3, 4, 5
local SECOND = 1e6
local END_OF_TIME = 4294967295e6
local NEVER = -1
local MAX_USED = 4e15
local CLOCK_SLACK = 10 * SECOND

-- An event is a time and a number of units.
local EVENT, EVENT_BYTES = '<dd', 16

-- What comes before the events in a counter's string; see storage.lua.
local COUNTER_BYTES, HEADER_BYTES = 33, 65

-- Redis is slow to format a number that a command is given.
local function decimal(number) return string.format('%d', number) end

