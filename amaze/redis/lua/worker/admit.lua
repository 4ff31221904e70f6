-- Frees a limited node's places that dead workers or ended claims hold, and wakes held calls for
-- them. Returns the milliseconds until the rate limit allows another, or nil if none waits.
local queue, running, starts, window = ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local mine, dead = {}, {}
for i = 8, #ARGV do mine[ARGV[i]] = true end

for _, token in ipairs(redis.call('SMEMBERS', keys.RUNNING .. queue)) do
  local worker = holder_of(token)
  if dead[worker] == nil then dead[worker] = worker == me or silence(worker) ~= nil end
  if dead[worker] and not mine[token] then redis.call('SREM', keys.RUNNING .. queue, token) end
end
redis.call('PEXPIRE', keys.RUNNING .. queue, KEEP)

wake(queue, allowance(queue, running, starts, window))
if redis.call('EXISTS', keys.HELD .. queue) == 0 then return nil end
local oldest = redis.call('ZRANGE', keys.STARTS .. queue, 0, 0, 'WITHSCORES')[2]
return oldest and oldest + window - now or nil
