-- Returns a run's status, the ids of its last trimmed and its last event, and a page of the events
-- after a cursor. Without a cursor, it returns the outcome in their place. If there is nothing yet,
-- the caller's inbox gets news once there is.
local call, after = unpack(ARGV, 4)
local status, trimmed, last = unpack(redis.call('HMGET', run_of(call), 'status', 'trimmed', 'last'))
if not status then return nil end

-- Events may be large, so the page grows in steps.
local page, bytes, count = {}, 0, 2
while after ~= '' and bytes < 2^20 and #page < 500 do
  local entries = redis.call('XRANGE', keys.DURABLE_EVENTS .. call, '(' .. after, '+', 'COUNT', count)
  for _, entry in ipairs(entries) do
    if bytes >= 2^20 then break end
    after, bytes = entry[1], bytes + #entry[2][2]
    table.insert(page, {after, entry[2][2]})
  end
  if #entries < count then break end
  count = math.min(count * 2, 64)
end

if #page == 0 and is_open(status) then
  local readers = (after == '' and keys.DURABLE_WAITERS or keys.DURABLE_READERS) .. call
  redis.call('SADD', readers, me)
  redis.call('PEXPIRE', readers, KEEP)
end
local outcome = after == '' and redis.call('HGET', run_of(call), 'outcome')
return {status, trimmed or '0-0', last or '0-0', page, outcome or ''}
