-- Claims a call for a worker. Returns the call's id, its driver, whether it is a suspect, and
-- its job. Returns only the id if the message is to be dropped. The last argument names the worker.
local call, expected, token, queue = unpack(ARGV, 4, 7)
local running, starts, window = tonumber(ARGV[8]), tonumber(ARGV[9]), tonumber(ARGV[10])
local record = record_of(call)
local state, attempt, claimant, driver, adoptable, alone, job = unpack(redis.call('HMGET',
  record, 'state', 'attempt', 'token', 'driver', 'adoptable', 'alone', 'job'))

if state == 'running' and claimant == token then return {call, driver, tonumber(alone), job} end
if state ~= 'queued' or attempt ~= expected then return {call} end
if discard_orphan(call, driver, adoptable, 0) then return {call} end

if running + starts > 0 then
  local held = keys.HELD .. queue
  local step, queued_at, woken = unpack(redis.call('HMGET', record, 'step', 'queued_at', 'woken'))
  local rank = priority_of(step) * 1e14 + queued_at
  local free = allowance(queue, running, starts, window)
  if free <= 0 or (woken ~= '1' and redis.call('ZCOUNT', held, 0, rank) > 0) then
    redis.call('HSET', record, 'state', 'held', 'woken', 0)
    redis.call('ZADD', held, rank, call)
    redis.call('PEXPIRE', held, KEEP)
    notify(driver, call, 'held', attempt)
    wake(queue, math.min(free, 1))
    return {call}
  end
  if running > 0 then
    redis.call('SADD', keys.RUNNING .. queue, token)
    redis.call('PEXPIRE', keys.RUNNING .. queue, KEEP)
  end
  if starts > 0 then
    redis.call('ZADD', keys.STARTS .. queue, now, token)
    redis.call('PEXPIRE', keys.STARTS .. queue, window)
  end
end

redis.call('HSET', record, 'state', 'running', 'token', token, 'claimed_at', now,
  'worker', ARGV[11] or '')
redis.call('SET', result_of(call),
  '{"task_id":' .. cjson.encode(call) .. ',"status":"STARTED","result":null}', 'PX', KEEP)
return {call, driver, tonumber(alone), job}
