-- Notes on a shelf when a list will expire. Returns the lists for which the shelf has no more room.
local shelf, id, lifetime, most = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
-- An entry outlasts its list, which is written a moment later.
local margin = 60000
local now = redis.call('TIME')[1] * 1000
redis.call('ZREMRANGEBYSCORE', shelf, '-inf', now - margin)
redis.call('ZADD', shelf, now + lifetime, id)
if redis.call('PTTL', shelf) < lifetime + margin then
  redis.call('PEXPIRE', shelf, lifetime + margin)
end
if redis.call('ZCARD', shelf) > most then
  return { redis.call('ZPOPMIN', shelf)[1] }
end
return {}
