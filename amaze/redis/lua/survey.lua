-- Returns each node's queue, live members, waiting calls, and the oldest wait (-1 for none).
local nodes = {}
for i, queue in ipairs(redis.call('ZUNION', 2, keys.QUEUES, keys.DURABLE_QUEUES)) do
  local members = {}
  for _, worker in ipairs((live_workers(queue))) do
    members[#members + 1] = redis.call('GET', keys.MEMBER .. worker) or nil
  end
  local held = keys.HELD .. queue
  local depth, oldest = redis.call('ZCARD', held), math.huge
  for step = 0, 9, 3 do
    local list = list_of(queue, step)
    depth = depth + (on_list('LLEN', list) or 0)
    local queued_at = oldest_in(list) or 0
    if queued_at > 0 then oldest = math.min(oldest, queued_at) end
    local rank = redis.call('ZRANGE', held, step * 1e14, (step + 1) * 1e14,
      'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
    if rank then oldest = math.min(oldest, rank - step * 1e14) end
  end
  nodes[i] = {queue, members, depth, oldest < math.huge and math.max(now - oldest, 0) or -1}
end
return nodes
