-- Returns each node's queue, live members, waiting calls, the oldest wait (-1 for none), and for
-- each of its builds the name and how many of the waiting calls are that build's.

-- Only a held call's record tells its build, so at most 10,000 of a queue's are looked at.
local function held_by_build(held)
  local counts = {}
  for _, call in ipairs(redis.call('ZRANGE', held, 0, 9999)) do
    local build = build_of(redis.call('HGET', record_of(call), 'step') or '')
    if build then counts[build] = (counts[build] or 0) + 1 end
  end
  return counts
end

-- How many durable runs still need a worker: the queued ones, those that wait for their thread,
-- and those of a worker that has died or is leaving.
local function runs_without(workers, index)
  local count = redis.call('SCARD', keys.DURABLE_OPEN .. index)
  for _, worker in ipairs(count > 0 and workers or {}) do
    count = count - redis.call('ZLEXCOUNT',
      keys.DURABLE_CLAIMED .. index, '[' .. worker .. ':', '(' .. worker .. ';')
  end
  return count
end

-- For each queue, the set of its builds. Durable runs list theirs until they are over.
local queues = {}
for _, name in ipairs(redis.call('ZUNION', 2, keys.QUEUES, keys.DURABLE_QUEUES)) do
  local queue, build = string.match(name, '^(.-)' .. keys.PRIORITY_MARK .. keys.BUILD_MARK .. '(.*)')
  queue = queue or name
  queues[queue] = queues[queue] or {}
  if build then queues[queue][build] = true end
  for _, each in ipairs(redis.call('ZRANGE', keys.BUILDS .. queue, 0, -1)) do queues[queue][each] = true end
end

local nodes = {}
for queue, names in pairs(queues) do
  local members, workers = {}, live_workers(queue)
  for _, worker in ipairs(workers) do
    members[#members + 1] = redis.call('GET', keys.MEMBER .. worker) or nil
  end
  local held, oldest = keys.HELD .. queue, math.huge

  local function count_waiting(build)
    local count, suffix = 0, build and keys.BUILD_MARK .. build or ''
    for step = 0, 9, 3 do
      local list = list_of(queue, step .. suffix)
      count = count + (on_list('LLEN', list) or 0)
      local queued_at = oldest_in(list) or 0
      if queued_at > 0 then oldest = math.min(oldest, queued_at) end
    end
    return math.max(count, runs_without(workers, of_build(queue, build)))
  end

  local depth, builds = redis.call('ZCARD', held) + count_waiting(), {}
  local held_counts = next(names) and held_by_build(held)
  for build in pairs(names) do
    local queued = count_waiting(build)
    depth = depth + queued
    table.insert(builds, {build, queued + (held_counts[build] or 0)})
  end
  for step = 0, 9, 3 do
    local rank = redis.call('ZRANGE', held, step * 1e14, (step + 1) * 1e14,
      'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
    if rank then oldest = math.min(oldest, rank - step * 1e14) end
  end
  local wait = oldest < math.huge and math.max(now - oldest, 0) or -1
  table.insert(nodes, {queue, members, depth, wait, builds})
end
return nodes
