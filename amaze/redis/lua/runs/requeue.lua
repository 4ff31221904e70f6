-- Takes a run from the claim `token`, and queues its next attempt. Returns 1 if it did.
local call, attempt, token, deaths, message = unpack(ARGV, 4)
local run, worker = run_of(call), holder_of(token)
if redis.call('HGET', run, 'claim') ~= token then return 0 end
if worker ~= me and not silence(worker) then return 0 end
if redis.call('HEXISTS', run, 'cancelling') == 1 then return end_cancelled_run(call) end

-- The run's calls go on, for the next attempt to adopt. Their driver may live on or leave cleanly,
-- so they get a driver of their own, which dies now.
local stand_in = string.gsub(token, ':', '-')
local calls = redis.call('SMEMBERS', keys.DURABLE_CALLS .. call)
for _, child in ipairs(calls) do
  if redis.call('EXISTS', record_of(child)) == 1 then
    redis.call('HSET', record_of(child), 'driver', stand_in)
  end
end
if #calls > 0 then
  redis.call('SET', keys.LEASE .. stand_in, now .. ' 1', 'PX', KEEP)
  redis.call('ZADD', keys.PROCESSES, now + ORPHAN_GRACE, stand_in)
end

notify(worker, token, 'drop')
-- For the dashboard, the record keeps the latest attempts that ended without the run.
local lost = with_lost_attempt(call, token, worker ~= me, redis.call('HGET', run, 'lost'))
redis.call('HSET', run, 'lost', cjson.encode({unpack(lost, math.max(#lost - 19, 1))}))
redis.call('HSET', run, 'status', 'queued', 'attempt', attempt + 1, 'deaths', deaths, 'updated_at', now)
redis.call('HSET', record_of(call), 'attempt', attempt + 1, 'message', message)
enqueue_run(call, true)
return 1
