-- Opens a host's session, which shuts out anything of the last one that is still on its way.
-- KEYS: the host's record. ARGV: the session, and the record's lifetime in milliseconds.
-- Returns the last exchange that was applied, or 0 if this Redis does not know the host.
redis.call('HSET', KEYS[1], 'session', ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return tonumber(redis.call('HGET', KEYS[1], 'applied')) or 0
