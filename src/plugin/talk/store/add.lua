-- Adds a record to a list: a hash of records by number, beside the fields `added` and `bytes`.
local list, record, lifetime = KEYS[1], ARGV[1], ARGV[2]
local most_bytes, most_records = tonumber(ARGV[3]), tonumber(ARGV[4])
local added = redis.call('HINCRBY', list, 'added', 1)
local bytes = redis.call('HINCRBY', list, 'bytes', #record)
redis.call('HSET', list, added, record)
local first = added - (redis.call('HLEN', list) - 2) + 1
while first < added and (bytes > most_bytes or added - first >= most_records) do
  bytes = bytes - redis.call('HSTRLEN', list, first)
  redis.call('HDEL', list, first)
  first = first + 1
end
redis.call('HSET', list, 'bytes', bytes)
redis.call('PEXPIRE', list, lifetime)
return added
