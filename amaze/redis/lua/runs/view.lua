-- Returns JSON of durable runs, for the dashboard: of the given calls, or else of the 50 that have
-- waited longest in each queue and of those that wait for a thread, 200 at most.
local calls, found = {unpack(ARGV, 4)}, {}

local function add_followers(call)
  local thread = #calls < 200 and redis.call('HGET', run_of(call), 'thread_id')
  for _, each in ipairs(thread and redis.call('LRANGE', keys.THREAD_LINE .. thread, 1, 10) or {}) do
    table.insert(calls, each)
  end
end

for _, queue in ipairs(#calls == 0 and redis.call('SMEMBERS', keys.DURABLE_QUEUES) or {}) do
  for _, call in ipairs(redis.call('ZRANGE', keys.DURABLE_QUEUED .. queue, 0, 49)) do
    table.insert(calls, call)
    add_followers(call)
  end
  for _, entry in ipairs(redis.call('ZRANGE', keys.DURABLE_CLAIMED .. queue, 0, 999)) do
    add_followers(string.match(entry, '%S+$'))
  end
  if #calls >= 200 then break end
end

for _, call in ipairs(calls) do
  local id, queue, build, thread, status, created_at, updated_at, cancelling, claim, lost = unpack(
    redis.call('HMGET', run_of(call), 'id', 'queue', 'build', 'thread_id', 'status',
      'created_at', 'updated_at', 'cancelling', 'claim', 'lost'))
  if id then
    local run = {id = id, queue = queue, build = build, thread = thread, status = status,
      created_at = created_at / 1000, updated_at = updated_at / 1000, cancelling = cancelling,
      lost = cjson.decode(lost or '[]')}
    local holder = is_open(status) and redis.call('LINDEX', keys.THREAD_LINE .. thread, 0)
    if holder and holder ~= call then run.behind = redis.call('HGET', run_of(holder), 'id') end
    if claim and silence(holder_of(claim)) then
      run.status, run.lost = 'queued', with_lost_attempt(call, claim, true, lost)
    elseif claim then
      run.claim = attempt_at(call)
    end
    table.insert(found, cjson.encode(run))
  end
end
return found
