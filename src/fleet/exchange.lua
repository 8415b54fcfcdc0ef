-- One exchange between a host and the fleet: renews the host's lease, takes in its reports, and decides its calls.
-- KEYS: the hosts (scored by when their leases end), this host's record, then one hash for each limit.
-- ARGV: in the order in which they are read below. exchange.rs writes them.
local BUCKET, BUDGET = 1, 2 -- and 0 for slots
local HOUR = 3600000

local cursor = 0
local function text()
  cursor = cursor + 1
  return ARGV[cursor]
end
local function number()
  return tonumber(text())
end

local host, ledger = text(), 'by:' .. text()
local session, previous, turn, lease, joined_at, record_lifetime = number(), number(), number(), number(), number(), number()
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- An empty reply asks the host to join again: Redis has lost something, or has taken the host for dead.
local record = redis.call('HMGET', KEYS[2], 'session', 'applied')
if tonumber(record[1]) ~= session or (tonumber(record[2]) or 0) ~= previous then
  return {}
end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if joined_at > 0 and not redis.call('ZSCORE', KEYS[1], host) then
  return {}
end
redis.call('HSET', KEYS[2], 'applied', turn)
redis.call('PEXPIRE', KEYS[2], record_lifetime)
redis.call('ZADD', KEYS[1], now + lease, host)

local hosts, alive = redis.call('ZRANGE', KEYS[1], 0, -1), {}
for _, name in ipairs(hosts) do
  alive[name] = true
end
local heard_from = redis.call('ZCOUNT', KEYS[1], (joined_at > 0 and joined_at or now) + lease, '+inf')

local function load(key)
  local kind, capacity, refill, lifetime = number(), number(), number() / 1000, number()
  local held_here, owed, spent_here = number(), number(), number()
  local stored = redis.call('HMGET', key, 'holders', 'used', 'at', ledger)
  local holders, used = stored[1] and cmsgpack.unpack(stored[1]) or {}, tonumber(stored[2]) or 0

  local held_before, held = 0, held_here
  for name, amount in pairs(holders) do
    held_before = held_before + amount
    if name ~= host and alive[name] then
      held = held + amount
    else
      holders[name] = nil
    end
  end
  holders[host] = held_here

  -- `gone` is how far the limit is from full, open reservations included.
  local gone = held
  if kind == BUCKET then
    local refilled = math.max(0, now - (tonumber(stored[3]) or now)) * refill
    gone = math.max(0, math.max(0, used - refilled) + held - held_before + owed)
  elseif kind == BUDGET then
    -- Each ledger's part is kept apart, so that its total can restore it and never adds to it twice.
    local before = tonumber(stored[4]) or 0
    local after = math.max(before + owed, spent_here)
    if after > before then
      redis.call('HSET', key, ledger, after)
    end
    gone = used + after - before + held
  end
  return { kind = kind, capacity = capacity, refill = refill, lifetime = lifetime, holders = holders, held = held, gone = gone }
end

local function save(key, limit)
  if limit.holders[host] == 0 then
    limit.holders[host] = nil
  end
  local used = limit.kind == BUCKET and limit.gone or limit.gone - limit.held
  if used == 0 and limit.held == 0 then
    return redis.call('DEL', key)
  end
  local lifetime = limit.kind == BUCKET and math.min(used / limit.refill, 1e12) or limit.lifetime
  redis.call('HSET', key, 'holders', cmsgpack.pack(limit.holders), 'used', used, 'at', now)
  redis.call('PEXPIRE', key, math.ceil(lifetime) + HOUR)
end

local limits, reply = {}, { now, #hosts, heard_from }
for index = 3, #KEYS do
  limits[index - 3] = load(KEYS[index])
end

local function tell(limit)
  reply[#reply + 1] = math.floor(math.min(limit.capacity - limit.gone, 2 ^ 62))
  reply[#reply + 1] = limit.held
end

-- Each call gets all of its enforced draws or none. For each, the reply has the number of draws that fell short,
-- and then the position and standing of each of those.
while cursor < #ARGV do
  local covered, granted, count_at = {}, true, #reply + 1
  reply[count_at] = 0
  for position = 0, number() - 1 do
    local limit, amount, least, enforced = limits[number()], number(), number(), number()
    local needed = math.min(amount, limit.capacity)
    if limit.kind == BUDGET then
      needed = math.max(least, math.min(amount, limit.capacity - limit.gone + limit.held))
    end
    if limit.capacity - limit.gone >= needed then
      covered[limit] = amount
    else
      granted = granted and enforced == 0
      reply[count_at] = reply[count_at] + 1
      reply[#reply + 1] = position
      tell(limit)
    end
  end
  if granted then
    for limit, amount in pairs(covered) do
      limit.gone, limit.held = limit.gone + amount, limit.held + amount
      limit.holders[host] = limit.holders[host] + amount
    end
  end
end

for index = 3, #KEYS do
  save(KEYS[index], limits[index - 3])
  tell(limits[index - 3])
end
return reply
