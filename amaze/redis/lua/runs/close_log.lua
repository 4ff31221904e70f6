-- Ends in the run log the runs that ended a while ago and still show there as running. A worker may
-- die before it has written the end, or write a run's start only after someone has cancelled it.
local ended = redis.call('ZRANGE', keys.DURABLE_ENDED, 0, now - STALL, 'BYSCORE', 'LIMIT', 0, 5000)
for _, call in ipairs(ended) do
  redis.call('ZREM', keys.DURABLE_ENDED, call)
  local status = redis.call('HGET', run_of(call), 'status')
  if status and not is_open(status) then
    end_logged_run(call, status, status == 'failed' and "The run's result() raises its error.")
  end
end
