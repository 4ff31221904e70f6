-- Frees a limited node's places that dead workers or ended claims hold, and wakes held calls for
-- them. Returns the milliseconds until the rate limit allows another, or nil if none waits.
local queue, running, starts, window = ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
-- The number of the caller's latest claim, and the tokens of those that it still holds. When this
-- script is sent again, the caller may have made later claims, which keep their places.
local latest, mine, dead = tonumber(ARGV[8]), {}, {}
for i = 9, #ARGV do mine[ARGV[i]] = true end

for _, token in ipairs(redis.call('SMEMBERS', keys.RUNNING .. queue)) do
  local worker = holder_of(token)
  if dead[worker] == nil then dead[worker] = worker ~= me and silence(worker) ~= nil end
  local has_ended = worker == me and not mine[token] and tonumber(token:match('%d+$')) <= latest
  if dead[worker] or has_ended then redis.call('SREM', keys.RUNNING .. queue, token) end
end
redis.call('PEXPIRE', keys.RUNNING .. queue, KEEP)

wake(queue, allowance(queue, running, starts, window))
if redis.call('EXISTS', keys.HELD .. queue) == 0 then return nil end
local oldest = redis.call('ZRANGE', keys.STARTS .. queue, 0, 0, 'WITHSCORES')[2]
return oldest and oldest + window - now or nil
