-- Begins an attempt at a run that the caller has claimed, under the caller's retention. Returns
-- its message, the bytes that its events may take, its last event's id, and earlier attempts' notes.
local call, attempt, token, keep, budget = unpack(ARGV, 4)
if not holds_run(call, attempt, token) then return nil end
redis.call('HSET', run_of(call), 'keep', keep, 'budget', budget, 'confirmed_at', now)
return {
  redis.call('HGET', record_of(call), 'message'),
  math.floor(budget_of('durable', tonumber(budget)) / 16),
  redis.call('HGET', run_of(call), 'last') or '0-0',
  redis.call('HGETALL', keys.DURABLE_NOTES .. call),
}
