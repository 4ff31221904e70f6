-- One look at everything that a driver waits on, however many calls that is. Returns, for each
-- queue and step, its live workers and the time of its oldest message, and then the dead workers.
local lists, workers = cjson.decode(ARGV[4]), cjson.decode(ARGV[5])
local found, dead = {}, {}
for i, list in ipairs(lists) do
  local queue, step = unpack(list)
  local build = build_of(step)
  list_nodes({queue}, build)
  found[i] = {#live_workers(of_build(queue, build)), oldest_in(list_of(queue, step)) or now + 1}
end
for _, worker in ipairs(workers) do
  if silence(worker) then table.insert(dead, worker) end
end
return {found, dead}
