-- Frees a limited node's places that dead workers or ended claims hold, and wakes held calls for
-- them. Returns the milliseconds until the rate limit allows another, or nil if none waits.
local queue, running, starts, window = ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local mine, dead = {}, {}
for i = 8, #ARGV do mine[ARGV[i]] = true end

for _, token in ipairs(redis.call('SMEMBERS', 'amaze:running:' .. queue)) do
  local worker = holder_of(token)
  if dead[worker] == nil then dead[worker] = worker == me or silence(worker) ~= nil end
  if dead[worker] and not mine[token] then redis.call('SREM', 'amaze:running:' .. queue, token) end
end
redis.call('PEXPIRE', 'amaze:running:' .. queue, KEEP)

wake(queue, room(queue, running, starts, window))
if redis.call('EXISTS', 'amaze:held:' .. queue) == 0 then return nil end
local oldest = redis.call('ZRANGE', 'amaze:starts:' .. queue, 0, 0, 'WITHSCORES')[2]
return oldest and oldest + window - now or nil
