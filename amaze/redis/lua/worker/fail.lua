-- Tells a driver that the broker refuses something which its call needs, and why.
local call, expected, token, reason = unpack(ARGV, 4)
local state, attempt, claimant, driver = unpack(redis.call('HMGET',
  record_of(call), 'state', 'attempt', 'token', 'driver'))
if attempt == expected and (state == 'queued' or state == 'running' and claimant == token) then
  notify(driver, call, 'rejected', attempt, reason, 'broker')
end
