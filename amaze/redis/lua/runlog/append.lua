-- Writes one batch of a process's run log, and returns the id of its last event.
local batch = cjson.decode(ARGV[4])
local keep, written_at = batch.keep, batch.now

if batch.process then
  local mark = keys.LAST_BATCH .. batch.process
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
    keys.RUN .. id, 'status', 'graph_id', 'thread_id'))
  if status then redis.call('ZREM', keys.RUNS_BY_STATUS .. status, id) end
  if graph then redis.call('ZREM', keys.RUNS_BY_GRAPH .. graph, id) end
  if thread then redis.call('ZREM', keys.RUNS_BY_THREAD .. thread, id) end
end

-- A new run on a thread answers the run that was interrupted there.
local function link_to_interrupted(id, meta)
  local earlier = redis.call('ZRANGE', keys.RUNS_BY_THREAD .. meta.thread_id, -1, -1)[1]
  if not earlier or earlier == id then return end
  local status, graph = unpack(redis.call('HMGET', keys.RUN .. earlier, 'status', 'graph_id'))
  if status == 'interrupted' and graph == meta.graph_id then
    redis.call('HSET', keys.RUN .. earlier, 'resumed_by', id)
  end
end

local function write_meta(id, meta)
  local key = keys.RUN .. id
  local started_at, lost, driver = unpack(redis.call('HMGET', key, 'started_at', 'lost', 'driver'))
  -- The driver was given up for dead, but was only cut off.
  if lost and driver == batch.process then redis.call('XDEL', keys.EVENTS .. id, lost) end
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
  index(keys.RUNS, meta.started_at, id)
  index(keys.RUNS_BY_STATUS .. meta.status, meta.started_at, id)
  index(keys.RUNS_BY_GRAPH .. meta.graph_id, meta.started_at, id)
  if meta.thread_id then index(keys.RUNS_BY_THREAD .. meta.thread_id, meta.started_at, id) end
end

local last
for _, run in ipairs(batch.runs) do
  local events = keys.EVENTS .. run.id
  if run.meta then write_meta(run.id, run.meta) end
  for _, event in ipairs(run.events) do
    last = redis.call('XADD', events, 'MAXLEN', '~', batch.max_events, '*', 'json', event)
  end
  redis.call('EXPIRE', events, keep)
  redis.call('EXPIRE', keys.RUN .. run.id, keep)
end

for _, graph in ipairs(batch.graphs) do
  redis.call('SET', keys.GRAPH .. graph.id, graph.json, 'EX', keep)
  redis.call('SET', keys.TOPOLOGY .. graph.digest, graph.json, 'EX', keep + 86400)
  index(keys.GRAPHS, written_at, graph.id)
end

for queue, counters in pairs(batch.counters) do
  local minute = keys.MINUTE .. math.floor(written_at / 60) .. ':' .. queue
  for name, amount in pairs(counters) do
    redis.call('HINCRBYFLOAT', keys.TOTALS .. queue, name, amount)
    redis.call('HINCRBYFLOAT', minute, name, amount)
  end
  redis.call('EXPIRE', keys.TOTALS .. queue, keep)
  redis.call('EXPIRE', minute, math.min(keep, 3660))
  index(keys.MEASURED, written_at, queue)
end

for _, failure in ipairs(batch.failures) do
  local key = keys.FAILURE .. failure.cause
  redis.call('HSET', key, 'v', batch.v, 'run_id', failure.run_id, 'graph_id', failure.graph_id,
    'event', failure.event)
  redis.call('HSETNX', key, 'first_at', written_at)
  redis.call('HINCRBY', key, 'count', 1)
  redis.call('EXPIRE', key, keep)
  index(keys.FAILURES, written_at, failure.cause)
end

for key in pairs(indexes) do
  redis.call('ZREMRANGEBYSCORE', key, 0, written_at - keep)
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
if indexes[keys.RUNS] then
  for _, id in ipairs(oldest_beyond(keys.RUNS, batch.max_runs)) do
    unindex(id)
    redis.call('UNLINK', keys.RUN .. id, keys.EVENTS .. id)
  end
end
for _, cause in ipairs(oldest_beyond(keys.FAILURES, 1000)) do
  redis.call('UNLINK', keys.FAILURE .. cause)
end
return last
