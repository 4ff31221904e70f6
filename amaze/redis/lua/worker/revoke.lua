-- Ends a call that someone revoked through Celery, and tells its driver. As in Celery, one that
-- is running goes on unless it is to be terminated.
local call, terminate = unpack(ARGV, 4)
local state, driver, attempt = unpack(redis.call('HMGET',
  record_of(call), 'state', 'driver', 'attempt'))
if not state or state == 'done' or (state == 'running' and terminate ~= '1') then return end
if driver == NOBODY then return cancel_run(call) end
notify(driver, call, 'revoked', attempt)
discard(call)
