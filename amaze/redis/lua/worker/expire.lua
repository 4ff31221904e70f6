-- Ends a running attempt that has passed its worker's time limit, with `outcome` for its driver.
-- It takes no claim, as the process that holds the claim may be unable to run any code.
-- Returns 1 if it ended the call.
local call, expected, outcome, reason = unpack(ARGV, 4)
local state, driver, attempt = unpack(redis.call('HMGET',
  record_of(call), 'state', 'driver', 'attempt'))
if state ~= 'running' or attempt ~= expected then return 0 end
notify(driver, call, 'outcome', attempt, '', outcome)
discard(call)
store_failure(call, 'FAILURE', 'RemoteNodeTimeout', reason)
return 1
