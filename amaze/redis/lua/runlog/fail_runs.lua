-- Ends the running runs of dead drivers with the given `run-end` event, whose id is kept in the
-- run's field `lost`.
local dead, ending = cjson.decode(ARGV[4]), cjson.decode(ARGV[5])
local running, failed = keys.RUNS_BY_STATUS .. 'running', keys.RUNS_BY_STATUS .. 'failed'

for _, id in ipairs(redis.call('ZRANGE', running, 0, 9999)) do
  local key, events = keys.RUN .. id, keys.EVENTS .. id
  local driver, started_at = unpack(redis.call('HMGET', key, 'driver', 'started_at'))
  if driver and dead[driver] then
    local keep = redis.call('PTTL', key)
    -- It ended when its driver last gave a sign of life, not when someone came to look.
    local last = redis.call('XREVRANGE', events, '+', '-', 'COUNT', 1)[1]
    local renewed = string.match(redis.call('GET', keys.LEASE .. driver) or '', '^%d+')
    local written = last and string.match(last[1], '^%d+')
    ending.ts = math.max(started_at, (renewed or 0) / 1000, (written or 0) / 1000) + 0.001
    local lost = redis.call('XADD', events, '*', 'json', cjson.encode(ending))
    redis.call('HSET', key, 'status', 'failed', 'error', ending.error,
      'error_kind', ending.error_kind, 'ended_at', ending.ts, 'lost', lost)
    redis.call('ZREM', running, id)
    redis.call('ZADD', failed, started_at, id)
    redis.call('PEXPIRE', events, keep)
    if redis.call('PTTL', failed) < keep then redis.call('PEXPIRE', failed, keep) end
  end
end
