#!lua
-- Claims up to ARGV[2] events of the outbox KEYS[1] that are due at ARGV[1], until ARGV[3].
-- Returns when the next is due, or '' if there is none, and then the events.

local claimed = redis.call('ZRANGEBYSCORE', KEYS[1], '0', ARGV[1], 'LIMIT', '0', ARGV[2])
for _, event in ipairs(claimed) do redis.call('ZADD', KEYS[1], ARGV[3], event) end
local first = redis.call('ZRANGE', KEYS[1], '0', '0', 'WITHSCORES')
table.insert(claimed, 1, first[2] and string.format('%d', first[2]) or '')
return claimed
