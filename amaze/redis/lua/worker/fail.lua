-- Tells a driver that its call cannot go on, and why. `blame` is 'broker' or empty.
local call, expected, token, reason, blame = unpack(ARGV, 4)
local state, attempt, claimant, driver = unpack(redis.call('HMGET',
  record_of(call), 'state', 'attempt', 'token', 'driver'))
if attempt == expected and (state == 'queued' or state == 'running' and claimant == token) then
  notify(driver, call, 'rejected', attempt, reason, blame)
end
