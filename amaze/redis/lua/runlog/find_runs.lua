-- Looks through the runs between two ranks, the newest first. Returns how many there were, and then
-- those whose trace id is `text`, or whose own id or thread's id ends in `ending`, if one is given.
local first, last, text, ending = unpack(ARGV, 4)
local ids = redis.call('ZRANGE', keys.RUNS, first, last, 'REV')
local found, call, sub, length = {#ids}, redis.call, string.sub, #ending
for _, id in ipairs(ids) do
  local meta = call('HMGET', keys.RUN .. id, 'trace_id', 'thread_id')
  if meta[1] == text
    or length > 0 and (sub(id, -length) == ending or meta[2] and sub(meta[2], -length) == ending)
  then
    found[#found + 1] = id
  end
end
return found
