-- Returns the drivers of the 10,000 oldest runs that are running.
local seen, drivers = {}, {}
for _, id in ipairs(redis.call('ZRANGE', keys.RUNS_BY_STATUS .. 'running', 0, 9999)) do
  local driver = redis.call('HGET', keys.RUN .. id, 'driver')
  if driver and not seen[driver] then
    seen[driver] = true
    drivers[#drivers + 1] = driver
  end
end
return drivers
