-- Asks a run's driver to cancel it. Returns 1 unless the run has ended, or has no driver that would.
local id = ARGV[4]
local status, driver, can_cancel = unpack(redis.call('HMGET',
  keys.RUN .. id, 'status', 'driver', 'can_cancel'))
if status ~= 'running' or not can_cancel then return 0 end
redis.call('HSETNX', keys.RUN .. id, 'cancel_asked_at', now / 1000)
notify(driver, id, 'cancel run')
return 1
