-- Stores a durable run, and queues it unless its thread is busy. Returns the run, which may be an
-- earlier one of that id, or else 'busy' or 'blocked'.
local call, v, id, graph, queue, step, thread, strategy, keep, budget, message, details, job =
  unpack(ARGV, 4)
local line, history = keys.THREAD_LINE .. thread, keys.THREAD_RUNS .. thread
if redis.call('EXISTS', run_of(call)) == 1 then return describe_run(call) end
if not on_list('LLEN', list_of(queue, step)) then return 'blocked' end
if strategy == 'reject' and redis.call('EXISTS', line) == 1 then return 'busy' end
if strategy == 'interrupt' then
  local earlier = redis.call('LRANGE', line, 0, -1)
  for i = #earlier, 1, -1 do cancel_run(earlier[i]) end
end

-- The account of an expired run with this id would have `make_room` delete the new one.
close_account('durable', run_of(call))
redis.call('HSET', run_of(call), 'v', v, 'id', id, 'graph_id', graph, 'queue', queue,
  'thread_id', thread, 'status', 'queued', 'strategy', strategy, 'attempt', 1, 'deaths', 0,
  'created_at', now, 'updated_at', now, 'keep', keep, 'budget', budget, 'details', details)
if build_of(step) then redis.call('HSET', run_of(call), 'build', build_of(step)) end
redis.call('HSET', record_of(call), 'state', 'held', 'attempt', 1, 'driver', NOBODY, 'queue', queue,
  'step', step, 'message', message, 'queued_at', now, 'job', job, 'task', '', 'values', '',
  'alone', 0, 'adoptable', 0)
redis.call('ZADD', history, time[1] .. string.format('%06d', time[2]), call)
redis.call('PERSIST', history)
list_run(of_build(queue, build_of(step)), call)
if redis.call('RPUSH', line, call) == 1 then enqueue_run(call) end
return describe_run(call)
