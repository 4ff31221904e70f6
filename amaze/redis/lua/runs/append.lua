-- Confirms the claim on a run, and stores a batch of its events together with changes to its notes.
-- An event's id is "<attempt>-<number>". Returns the number of the attempt's last stored event and
-- whether the run is to be cancelled, or nil if the claim no longer stands.
-- A batch that would leave a gap, as Redis has lost writes, is stored only if it is `forced`.
local call, attempt, token, first, forced, most_bytes, progressed, notes = unpack(ARGV, 4, 11)
if not holds_run(call, attempt, token) then return nil end
local run, events = run_of(call), keys.DURABLE_EVENTS .. call
local last, bytes, cancelling = unpack(redis.call('HMGET', run, 'last', 'bytes', 'cancelling'))
local stored = tonumber(string.match(last or '', '^' .. attempt .. '%-(%d+)') or 0)
redis.call('HSET', run, 'confirmed_at', now)
if progressed == '1' then redis.call('HSET', run, 'deaths', 0) end
if tonumber(first) > stored + 1 and forced ~= '1' then return {stored, cancelling or 0} end

for name, value in pairs(cjson.decode(notes)) do
  if value == cjson.null then
    redis.call('HDEL', keys.DURABLE_NOTES .. call, name)
  else
    redis.call('HSET', keys.DURABLE_NOTES .. call, name, value)
  end
end

local before = stored
bytes = tonumber(bytes or 0)
for i = 12, #ARGV do
  if first + i - 12 > stored then
    stored = first + i - 12
    redis.call('XADD', events, attempt .. '-' .. stored, 'event', ARGV[i])
    bytes = bytes + weight(#ARGV[i], 20)
  end
end
if stored == before then return {stored, cancelling or 0} end

-- The oldest events go first, and this batch's stay for the readers that wait for them.
local trimmed
while bytes > tonumber(most_bytes) do
  local oldest = redis.call('XRANGE', events, '-', attempt .. '-' .. before, 'COUNT', 1)[1]
  if not oldest then break end
  trimmed, bytes = oldest[1], bytes - weight(#oldest[2][2], 20)
  redis.call('XDEL', events, trimmed)
end
if trimmed then redis.call('HSET', run, 'trimmed', trimmed) end
redis.call('HSET', run, 'last', attempt .. '-' .. stored, 'bytes', bytes)
wake_readers(call, keys.DURABLE_READERS)
return {stored, cancelling or 0}
