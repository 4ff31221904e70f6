-- Returns the records of a page of a thread's runs, the newest first.
local thread, offset, limit = unpack(ARGV, 4)
local runs = {}
for _, call in ipairs(redis.call('ZRANGE', keys.THREAD_RUNS .. thread, offset, offset + limit - 1, 'REV')) do
  runs[#runs + 1] = describe_run(call) or nil
end
return runs
