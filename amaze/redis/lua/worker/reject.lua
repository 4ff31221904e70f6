-- Sets aside a queue entry that is no AmazeGraph call, and fails the call that it names, if any.
local entry, call, reason = unpack(ARGV, 4)
redis.call('LPUSH', keys.REJECTED, entry)
redis.call('LTRIM', keys.REJECTED, 0, 99)
redis.call('PEXPIRE', keys.REJECTED, KEEP)
if call == '' then return end
local state, driver, attempt = unpack(redis.call('HMGET',
  record_of(call), 'state', 'driver', 'attempt'))
if state == 'done' then return end
if driver == NOBODY then return end_run(call, 'failed', '') end
if state then notify(driver, call, 'rejected', attempt, reason) end
if redis.call('EXISTS', result_of(call)) == 0 then
  store_failure(call, 'FAILURE', 'UnreadableMessage', reason)
end
