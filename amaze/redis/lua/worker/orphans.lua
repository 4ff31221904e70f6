-- Returns which of a worker's drivers are dead, and discards those of the given calls that are
-- orphans. A driver whose connection dropped gets a few seconds to return.
local GRACE = 5000
local drivers, calls = cjson.decode(ARGV[4]), cjson.decode(ARGV[5])
for _, call in ipairs(calls) do
  local driver, adoptable = unpack(redis.call('HMGET', record_of(call), 'driver', 'adoptable'))
  if driver then discard_orphan(call, driver, adoptable, GRACE) end
end
local dead = {}
for _, driver in ipairs(drivers) do
  if silence(driver) then table.insert(dead, driver) end
end
return dead
