#!lua
-- Writes one batch of a process's run log, and returns the id of its last event.
-- ../keys.py maps the keys.
local batch = cjson.decode(ARGV[1])
local keep, now = batch.keep, batch.now

if batch.process then
  local mark = 'amaze:logged:' .. batch.process
  if tonumber(redis.call('GET', mark) or 0) >= batch.number then return end
  redis.call('SET', mark, batch.number, 'EX', 3600)
end

local indexes = {}
local function index(key, score, member)
  redis.call('ZADD', key, score, member)
  indexes[key] = true
end

local function unindex(id)
  local status, graph, thread = unpack(redis.call('HMGET',
    'amaze:run:' .. id, 'status', 'graph_id', 'thread_id'))
  if status then redis.call('ZREM', 'amaze:runs:status:' .. status, id) end
  if graph then redis.call('ZREM', 'amaze:runs:graph:' .. graph, id) end
  if thread then redis.call('ZREM', 'amaze:runs:thread:' .. thread, id) end
end

-- A new run on a thread answers the run that was interrupted there.
local function link_to_interrupted(id, meta)
  local earlier = redis.call('ZRANGE', 'amaze:runs:thread:' .. meta.thread_id, -1, -1)[1]
  if not earlier or earlier == id then return end
  local status, graph = unpack(redis.call('HMGET', 'amaze:run:' .. earlier, 'status', 'graph_id'))
  if status == 'interrupted' and graph == meta.graph_id then
    redis.call('HSET', 'amaze:run:' .. earlier, 'resumed_by', id)
  end
end

local function write_meta(id, meta)
  local key = 'amaze:run:' .. id
  local started_at, lost, driver = unpack(redis.call('HMGET', key, 'started_at', 'lost', 'driver'))
  -- The driver was given up for dead, but was only cut off.
  if lost and driver == batch.process then redis.call('XDEL', 'amaze:events:' .. id, lost) end
  if started_at then
    unindex(id)
    redis.call('DEL', key)
    meta.started_at = started_at
  elseif meta.thread_id then
    link_to_interrupted(id, meta)
  end
  local fields = {}
  for name, value in pairs(meta) do
    fields[#fields + 1] = name
    fields[#fields + 1] = value
  end
  redis.call('HSET', key, unpack(fields))
  index('amaze:runs', meta.started_at, id)
  index('amaze:runs:status:' .. meta.status, meta.started_at, id)
  index('amaze:runs:graph:' .. meta.graph_id, meta.started_at, id)
  if meta.thread_id then index('amaze:runs:thread:' .. meta.thread_id, meta.started_at, id) end
end

local last
for _, run in ipairs(batch.runs) do
  local events = 'amaze:events:' .. run.id
  if run.meta then write_meta(run.id, run.meta) end
  for _, event in ipairs(run.events) do
    last = redis.call('XADD', events, 'MAXLEN', '~', batch.max_events, '*', 'json', event)
  end
  redis.call('EXPIRE', events, keep)
  redis.call('EXPIRE', 'amaze:run:' .. run.id, keep)
end

for _, graph in ipairs(batch.graphs) do
  redis.call('SET', 'amaze:graph:' .. graph.id, graph.json, 'EX', keep)
  redis.call('SET', 'amaze:topology:' .. graph.digest, graph.json, 'EX', keep + 86400)
  index('amaze:graphs', now, graph.id)
end

for queue, counters in pairs(batch.tallies) do
  local minute = 'amaze:minute:' .. math.floor(now / 60) .. ':' .. queue
  for name, amount in pairs(counters) do
    redis.call('HINCRBYFLOAT', 'amaze:totals:' .. queue, name, amount)
    redis.call('HINCRBYFLOAT', minute, name, amount)
  end
  redis.call('EXPIRE', 'amaze:totals:' .. queue, keep)
  redis.call('EXPIRE', minute, math.min(keep, 3660))
  index('amaze:measured', now, queue)
end

for _, failure in ipairs(batch.failures) do
  local key = 'amaze:failure:' .. failure.cause
  redis.call('HSET', key, 'v', batch.v, 'run_id', failure.run_id, 'graph_id', failure.graph_id,
    'event', failure.event)
  redis.call('HSETNX', key, 'first_at', now)
  redis.call('HINCRBY', key, 'count', 1)
  redis.call('EXPIRE', key, keep)
  index('amaze:failures', now, failure.cause)
end

for key in pairs(indexes) do
  redis.call('ZREMRANGEBYSCORE', key, 0, now - keep)
  redis.call('EXPIRE', key, keep)
end

local function oldest_beyond(key, cap)
  local excess = math.min(redis.call('ZCARD', key) - cap, 2000)
  if excess <= 0 then return {} end
  local members = redis.call('ZRANGE', key, 0, excess - 1)
  redis.call('ZREMRANGEBYRANK', key, 0, excess - 1)
  return members
end

-- A worker only adds to its drivers' runs, so its own cap has no say.
if indexes['amaze:runs'] then
  for _, id in ipairs(oldest_beyond('amaze:runs', batch.max_runs)) do
    unindex(id)
    redis.call('UNLINK', 'amaze:run:' .. id, 'amaze:events:' .. id)
  end
end
for _, cause in ipairs(oldest_beyond('amaze:failures', 1000)) do
  redis.call('UNLINK', 'amaze:failure:' .. cause)
end
return last
