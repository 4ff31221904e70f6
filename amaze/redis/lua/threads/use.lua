-- Returns a thread's record, and puts off its expiry. Given `metadata`, it creates a record that is
-- missing, and notes `creation` to show which request did. Given `graph_id`, it notes a change.
local thread, keep, budget, graph_id, v, creation, metadata = unpack(ARGV, 4)
local key, microseconds = keys.THREAD .. thread, time[1] .. string.format('%06d', time[2])

local function stamp(field)
  redis.call('HSET', key, field, microseconds)
  redis.call('ZADD', keys.THREADS .. field, microseconds, thread)
end

if redis.call('EXISTS', key) == 0 then
  if not metadata then return nil end
  for _, expired in ipairs(redis.call('ZRANGE', keys.AGES .. 'threads', 0, now, 'BYSCORE', 'LIMIT', 0, 100)) do
    delete_thread(expired)
    close_account('threads', expired)
  end
  -- Records are small, so without a setting they get a quarter of what the other stores do.
  budget = tonumber(budget) > 0 and tonumber(budget) or budget_of('threads', 0) / 4
  make_room('threads', budget, delete_thread)
  redis.call('HSET', key, 'v', v, 'id', thread, 'creation', creation, 'graph_id', graph_id,
    'metadata', metadata)
  stamp('created_at')
  stamp('updated_at')
elseif graph_id ~= '' then
  redis.call('HSET', key, 'graph_id', graph_id)
  stamp('updated_at')
end

redis.call('PEXPIRE', key, keep)
local size = weight(redis.call('HSTRLEN', key, 'metadata') + 6 * #thread, 800)
account('threads', {[key] = size}, now + keep, tonumber(keep))
for _, field in ipairs({'created_at', 'updated_at'}) do
  redis.call('PEXPIRE', keys.THREADS .. field, redis.call('PTTL', keys.AGES .. 'threads'))
end
return describe_thread(thread)
