-- Returns 1 if a queue has live workers for a build, and each can read a job that is in chunks.
local workers = live_workers(of_build(ARGV[4], ARGV[5] ~= '' and ARGV[5]))
for _, worker in ipairs(workers) do
  if not cjson.decode(redis.call('GET', keys.MEMBER .. worker) or '{}').chunks then return 0 end
end
return #workers > 0
