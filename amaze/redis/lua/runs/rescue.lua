-- Looks after the runs of one queue and build, as a driver looks after its calls. Queues again the
-- messages that were popped and never claimed. Returns the runs of dead workers, and those of the
-- caller if it gives the claims that it holds: for each the call, attempt, claim, deaths and message.
local PAGE = 1000
local queue, step, own = unpack(ARGV, 4)
local index = of_build(queue, build_of(step))
local queued, claimed = keys.DURABLE_QUEUED .. index, keys.DURABLE_CLAIMED .. index
local list, in_list = list_of(queue, step), nil
if on_list('LLEN', list) then redis.call('PERSIST', list) end

local function is_in_list(message)
  if not in_list then
    in_list = {}
    for _, each in ipairs(on_list('LRANGE', list, -PAGE, -1) or {}) do in_list[each] = true end
  end
  return in_list[message] or on_list('LPOS', list, message, 'RANK', -1)
end

-- A run that is older than the oldest message has left the list.
local older = '(' .. (oldest_in(list) or now)
for _, call in ipairs(redis.call('ZRANGE', queued, 0, older, 'BYSCORE', 'LIMIT', 0, PAGE)) do
  local state, token, message = unpack(redis.call('HMGET', record_of(call), 'state', 'token', 'message'))
  local status, missed_at = unpack(redis.call('HMGET', run_of(call), 'status', 'missed_at'))
  if not is_open(status) then
    redis.call('ZREM', queued, call)
    unlist_run(index, call)
  elseif not state then
    end_cancelled_run(call)
  elseif state ~= 'queued' then
    note_claim(call, token)
  elseif not missed_at then
    redis.call('HSET', run_of(call), 'missed_at', now)
  elseif now - missed_at >= 900 then
    if not is_in_list(message) then enqueue_run(call, true) end
    redis.call('HSET', run_of(call), 'missed_at', now)
  end
end

local held, lost = {}, {}
for _, token in ipairs(own ~= '' and cjson.decode(own) or {}) do held[token] = true end

local function look_at(entry, worker)
  local token, call = string.match(entry, '(%S+) (%S+)')
  if held[token] then return end
  local attempt, message = unpack(redis.call('HMGET', record_of(call), 'attempt', 'message'))
  local deaths, confirmed_at = unpack(redis.call('HMGET', run_of(call), 'deaths', 'confirmed_at'))
  if not deaths then
    unlist_run(index, call)
    return redis.call('ZREM', claimed, entry)
  end
  if not attempt then return end_cancelled_run(call) end
  -- A worker may begin to write a checkpoint for 1 s after Redis has confirmed its claim.
  if worker == me or now - (confirmed_at or 0) > UNSUBSCRIBED_GRACE then
    table.insert(lost, {call, tonumber(attempt), token, tonumber(deaths), message})
  end
end

-- Entries start with their worker, so one look at the index finds each worker.
local from = '-'
while #lost < PAGE do
  local entry = redis.call('ZRANGE', claimed, from, '+', 'BYLEX', 'LIMIT', 0, 1)[1]
  if not entry then break end
  local worker = holder_of(entry)
  from = '(' .. worker .. ';'
  if worker == me and own ~= '' or worker ~= me and silence(worker) then
    for _, each in ipairs(redis.call('ZRANGE', claimed, '[' .. entry, from, 'BYLEX')) do
      if #lost < PAGE then look_at(each, worker) end
    end
  end
end
return lost
