-- Discards those of the given calls that are orphans. Returns which of a worker's drivers are dead,
-- and which have missed three of the renewals that the worker itself has made.
local drivers, calls = cjson.decode(ARGV[4]), cjson.decode(ARGV[5])
for _, call in ipairs(calls) do
  local driver, adoptable = unpack(redis.call('HMGET', record_of(call), 'driver', 'adoptable'))
  if driver then discard_orphan(call, driver, adoptable, ORPHAN_GRACE) end
end
local dead, quiet, own_renewal = {}, {}, renewal_of(me)
for _, driver in ipairs(drivers) do
  if silence(driver) then table.insert(dead, driver) end
  if own_renewal - math.max(renewal_of(driver), since) > 1500 then table.insert(quiet, driver) end
end
return {dead, quiet}
