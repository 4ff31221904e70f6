-- Checks on one call, mends what it can and keeps its keys. The answer goes through the inbox, so
-- that the driver sees it in order with the worker's frames.
-- `purpose` is look, requeue (if the message is gone), resync (as writes may have been lost) or
-- replay (a resync for a durable run that has adopted the call, with the chunks kept for that).
-- Returns 1 if the message had been lost, and was queued again.
local call, expected, purpose = unpack(ARGV, 4)
local record = record_of(call)
local state, attempt, driver, queue, step, message, token, values, task = unpack(redis.call(
  'HMGET', record,
  'state', 'attempt', 'driver', 'queue', 'step', 'message', 'token', 'values', 'task'))

if not state then return notify(me, call, 'missing', expected) end
if driver ~= me then return notify(me, call, 'adopted', expected) end
if attempt ~= expected then return notify(me, call, 'missing', expected) end

for _, key in ipairs({record, result_of(call), keys.HELD .. queue, keys.LATEST_CALL .. task}) do
  redis.call('PEXPIRE', key, KEEP)
end
for digest in string.gmatch(values, '%S+') do
  redis.call('PEXPIRE', keys.BLOB .. digest, KEEP)
end

local kept = keys.KEPT_FRAMES .. call
redis.call('PEXPIRE', kept, KEEP)
if purpose == 'replay' then
  local batches = redis.call('LRANGE', kept, 0, -1)
  notify(me, call, 'replay', attempt, #batches / 2)
  for i = 1, #batches, 2 do notify(me, call, 'frames', attempt, batches[i], batches[i + 1]) end
  purpose = 'resync'
end

if state == 'queued' then
  local list = list_of(queue, step)
  if not on_list('LLEN', list) then return notify(me, call, 'blocked', attempt) end
  redis.call('PEXPIRE', list, KEEP)
  -- Takeovers jump the queue, so a message that seems to have left it may be at any depth.
  if purpose == 'requeue' and not redis.call('LPOS', list, message, 'RANK', -1) then
    push('RPUSH', list, message)
    -- A worker with no room for a suspect drops its message on purpose.
    return redis.call('HGET', record, 'alone') ~= '1'
  end
  if purpose == 'resync' then notify(me, call, 'queued', attempt) end
elseif state == 'running' then
  local worker = holder_of(token)
  if silence(worker) then
    notify(worker, token, 'drop')
    return lose(call, me, attempt, queue, token, 'lost')
  end
  if purpose == 'resync' then notify(worker, token, 'resync', attempt, call) end
  local claimed_at, name = unpack(redis.call('HMGET', record, 'claimed_at', 'worker'))
  local milliseconds = math.max(now - (claimed_at or now), 0)
  notify(me, call, 'claimed', attempt, worker, milliseconds .. ' ' .. (name or ''))
elseif state == 'done' then
  local result = redis.call('GET', result_of(call))
  notify(me, call, result and 'stored' or 'missing', attempt, '', result)
else
  notify(me, call, state, attempt)
end
