#!lua flags=no-writes
-- Returns the drivers of the runs that are running, as far as one look may cost.
local seen, drivers = {}, {}
for _, id in ipairs(redis.call('ZRANGE', 'amaze:runs:status:running', 0, 9999)) do
  local driver = redis.call('HGET', 'amaze:run:' .. id, 'driver')
  if driver and not seen[driver] then
    seen[driver] = true
    drivers[#drivers + 1] = driver
  end
end
return drivers
