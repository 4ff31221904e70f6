-- Discards the orphans on one page of a queue's held calls. Returns how many, and where the next
-- page starts, which is 0 after the last.
local PAGE = 200
local queue, start = ARGV[4], tonumber(ARGV[5])
local calls = redis.call('ZRANGE', keys.HELD .. queue, start, start + PAGE - 1)
local discarded, spared = 0, {}
for _, call in ipairs(calls) do
  local driver, adoptable = unpack(redis.call('HMGET', record_of(call), 'driver', 'adoptable'))
  if driver and not spared[driver .. adoptable] then
    if discard_orphan(call, driver, adoptable, ORPHAN_GRACE) then
      discarded = discarded + 1
    else
      spared[driver .. adoptable] = true
    end
  end
end
return {discarded, #calls == PAGE and start + PAGE - discarded or 0}
