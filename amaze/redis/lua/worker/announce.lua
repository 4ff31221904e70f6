-- States which queues the caller consumes, and which it has stopped consuming.
local member, queues, left = ARGV[4], cjson.decode(ARGV[5]), cjson.decode(ARGV[6])
for _, queue in ipairs(left) do redis.call('SREM', keys.WORKERS .. queue, me) end
redis.call('SET', keys.MEMBER .. me, member, 'PX', KEEP)
if #queues == 0 then
  -- No queue lists the worker now, but it may still run calls.
  redis.call('ZREMRANGEBYSCORE', keys.LEAVING, 0, now - KEEP)
  redis.call('ZADD', keys.LEAVING, now, me)
  return redis.call('PEXPIRE', keys.LEAVING, KEEP)
end

redis.call('ZREMRANGEBYSCORE', keys.QUEUES, 0, now - KEEP)
for _, queue in ipairs(queues) do
  local workers = keys.WORKERS .. queue
  -- Each worker that joins clears out those that died.
  if redis.call('SADD', workers, me) == 1 then
    local _, dead = live_workers(queue)
    for _, worker in ipairs(dead) do redis.call('SREM', workers, worker) end
    local module = cjson.decode(member).nodes[queue].module
    if type(module) == 'string' then
      redis.call('SET', keys.MODULE .. queue, module, 'EX', keys.MODULE_SECONDS)
    end
  end
  redis.call('PEXPIRE', workers, KEEP)
  list_node(queue)
  -- Only workers with limits admit held calls, and a deploy may have removed the limits.
  if redis.call('EXISTS', keys.HELD .. queue) == 1 then
    local limits = cjson.decode(member).nodes[queue].limits
    if limits.running + limits.starts == 0 then wake(queue, math.huge) end
  end
end
