-- Tells a driver that the worker is not running a call that Redis says it runs, as after a
-- failover that lost the outcome. There is nothing left for another driver to adopt.
local call, token = unpack(ARGV, 4)
local state, claimant, driver, attempt, queue = unpack(redis.call('HMGET',
  record_of(call), 'state', 'token', 'driver', 'attempt', 'queue'))
if state == 'running' and claimant == token then
  redis.call('HSET', record_of(call), 'adoptable', 0)
  lose(call, driver, attempt, queue, token, 'missing')
end
