-- Stores a call's outcome in Celery's result backend and hands it to the driver. Returns 1 unless
-- the claim no longer stands.
local call, attempt, token, known_driver, kind, result, outcome, values = unpack(ARGV, 4)
local record = record_of(call)
local driver = check_or_restore_claim(call, token, attempt)

if not driver then
  local state, claimant = unpack(redis.call('HMGET', record, 'state', 'token'))
  if not state then
    release_blobs(call, values)
    notify(known_driver, call, 'missing', attempt)
  end
  return state == 'done' and claimant == token
end

redis.call('HSET', record, 'state', 'done', 'ended_at', now)
if kind ~= 'value' then redis.call('HSET', record, 'adoptable', 0) end
redis.call('SET', result_of(call), result, 'PX', KEEP)
redis.call('PUBLISH', result_of(call), result)
notify(driver, call, 'outcome', attempt, '', outcome)
return 1
