-- Asks a running call to stop, and ends any other at once. Returns 1 if an outcome is to come.
local call = ARGV[4]
local state, driver, token = unpack(redis.call('HMGET',
  record_of(call), 'state', 'driver', 'token'))
if driver ~= me then return 0 end
if state == 'running' then
  redis.call('HSET', record_of(call), 'adoptable', 0)
  notify(holder_of(token), token, 'cancel')
  return 1
end
discard(call)
return 0
