-- Tells a driver that the worker is not running a call that Redis says it runs, as after a
-- failover that lost the outcome.
local call, token = unpack(ARGV, 4)
local state, claimant, driver, attempt, queue = unpack(redis.call('HMGET',
  record_of(call), 'state', 'token', 'driver', 'attempt', 'queue'))
if state == 'running' and claimant == token then
  lose(call, driver, attempt, queue, token, 'missing')
end
