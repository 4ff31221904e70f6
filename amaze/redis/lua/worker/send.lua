-- Passes a numbered batch of frames to a call's driver. Returns that driver, or nil if the claim
-- no longer stands. A `pinned` call has told its driver what no other driver could pick up.
-- `chunks` are those of the frames that a durable run needs again if it adopts the call.
local call, attempt, token, known_driver, number, pinned, frames, chunks = unpack(ARGV, 4)
local driver = check_or_restore_claim(call, token, attempt)
if not driver then
  if redis.call('EXISTS', record_of(call)) == 0 then
    notify(known_driver, call, 'missing', attempt)
  end
  return nil
end
if pinned == '1' then redis.call('HSET', record_of(call), 'adoptable', 0) end
if chunks then
  redis.call('RPUSH', keys.KEPT_FRAMES .. call, token .. ' ' .. number, chunks)
  redis.call('PEXPIRE', keys.KEPT_FRAMES .. call, KEEP)
end
if frames ~= '' then notify(driver, call, 'frames', attempt, token .. ' ' .. number, frames) end
return driver
