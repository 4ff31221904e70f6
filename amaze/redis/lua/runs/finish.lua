-- Ends a run under a claim. Returns 1 unless that claim no longer stands. `reason` is for the run
-- log, if the claim's worker has not ended the run there. `last` is the id of the run's last event, if
-- the caller knows that. Readers that cannot reach it learn that Redis has lost events.
local call, attempt, token, status, reason, result, outcome, last = unpack(ARGV, 4)
local state, claimant = unpack(redis.call('HMGET', record_of(call), 'state', 'token'))
if not (state == 'lost' and claimant == token or holds_run(call, attempt, token)) then
  return redis.call('HGET', run_of(call), 'ended_by') == token
end
if reason ~= '' then end_logged_run(call, status, status == 'failed' and reason) end
redis.call('HSET', record_of(call), 'state', 'done')
redis.call('HSET', run_of(call), 'ended_by', token)
if last and is_later(last, redis.call('HGET', run_of(call), 'last') or '0-0') then
  redis.call('HSET', run_of(call), 'last', last)
end
redis.call('SET', result_of(call), result, 'PX', RESULT_KEEP)
redis.call('PUBLISH', result_of(call), result)
end_run(call, status, outcome)
return 1
