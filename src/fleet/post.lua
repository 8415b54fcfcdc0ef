-- Adds notices to a bulletin, each once. Their positions follow Redis's clock, so they keep rising after data is lost.
-- KEYS: the bulletin. ARGV: how many notices it keeps, then the notices.
local clock = redis.call('TIME')
local last = tonumber(redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]) or 0
local position = math.max(last, clock[1] * 1000000 + clock[2])
for index = 2, #ARGV do
  redis.call('ZADD', KEYS[1], 'NX', position + index, ARGV[index])
end
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -1 - ARGV[1])
