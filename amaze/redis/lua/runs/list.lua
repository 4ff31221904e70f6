-- Returns the records of a page of a thread's runs, the newest first.
local thread, offset, limit = unpack(ARGV, 4)
local runs = {}
for _, call in ipairs(redis.call('ZRANGE', keys.THREAD_RUNS .. thread, offset, offset + limit - 1, 'REV')) do
  -- The id of an expired run may have gone to a run of another thread.
  if redis.call('HGET', run_of(call), 'thread_id') == thread then table.insert(runs, describe_run(call)) end
end
return runs
