-- Makes the caller the driver of a dead driver's call. Returns its attempt, priority step and
-- time of queueing, or nil if it can no longer be adopted.
local call, run, claim = unpack(ARGV, 4)
if run and not is_claimed_by(run, claim) then return nil end
local driver, adoptable, attempt, step, queued_at = unpack(redis.call('HMGET',
  record_of(call), 'driver', 'adoptable', 'attempt', 'step', 'queued_at'))
if driver ~= me and (adoptable ~= '1' or not has_gone(driver)) then return nil end
redis.call('HSET', record_of(call), 'driver', me, 'adopted', 1)
if run then join_run(call, run) end
return {tonumber(attempt), priority_of(step), tonumber(queued_at)}
