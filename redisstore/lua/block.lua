#!lua
-- Makes the block ARGV[1] end at the Unix second ARGV[2], and drops those that have
-- ended by ARGV[3]. KEYS are the blocks, and their version, which becomes ARGV[4].

redis.call('ZADD', KEYS[1], ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '0', ARGV[3])
return redis.call('SET', KEYS[2], ARGV[4])
