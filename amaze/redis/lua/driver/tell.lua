-- Passes frames from a driver to the worker that runs its call.
local call, expected, frames = unpack(ARGV, 4)
local state, attempt, driver, token = unpack(redis.call('HMGET',
  record_of(call), 'state', 'attempt', 'driver', 'token'))
if state == 'running' and attempt == expected and driver == me then
  notify(holder_of(token), token, 'frames', attempt, '', frames)
end
