-- States which queues the caller consumes, which it has stopped consuming, and its build.
local member, queues, left = ARGV[4], cjson.decode(ARGV[5]), cjson.decode(ARGV[6])
local build = ARGV[7] ~= '' and ARGV[7]

-- A worker that has a build serves its build's drivers, and those that have none.
local function sets_of(queue)
  return ipairs({keys.WORKERS .. queue, build and keys.WORKERS .. of_build(queue, build) or nil})
end

for _, queue in ipairs(left) do
  for _, workers in sets_of(queue) do redis.call('SREM', workers, me) end
end
redis.call('SET', keys.MEMBER .. me, member, 'PX', KEEP)
if #queues == 0 then
  -- No queue lists the worker now, but it may still run calls.
  redis.call('ZREMRANGEBYSCORE', keys.LEAVING, 0, now - KEEP)
  redis.call('ZADD', keys.LEAVING, now, me)
  return redis.call('PEXPIRE', keys.LEAVING, KEEP)
end

redis.call('ZREMRANGEBYSCORE', keys.QUEUES, 0, now - KEEP)
list_nodes(queues, build)
for _, queue in ipairs(queues) do
  for _, workers in sets_of(queue) do
    -- Each worker that joins clears out those that died.
    if redis.call('SADD', workers, me) == 1 then
      for _, worker in ipairs(redis.call('SMEMBERS', workers)) do
        if silence(worker) then redis.call('SREM', workers, worker) end
      end
      local module = cjson.decode(member).nodes[queue].module
      if type(module) == 'string' then
        redis.call('SET', keys.MODULE .. queue, module, 'EX', keys.MODULE_SECONDS)
      end
    end
    redis.call('PEXPIRE', workers, KEEP)
  end
end

-- Only workers with limits admit held calls, and a deploy may have removed the limits.
local held, GROUP = {}, 1000
for i, queue in ipairs(queues) do held[i] = keys.HELD .. queue end
for first = 1, #queues, GROUP do
  local last = math.min(first + GROUP - 1, #queues)
  if redis.call('EXISTS', unpack(held, first, last)) > 0 then
    local nodes = cjson.decode(member).nodes
    for i = first, last do
      local limits = nodes[queues[i]].limits
      if limits.running + limits.starts == 0 then wake(queues[i], math.huge) end
    end
  end
end
