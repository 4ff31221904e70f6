-- Cancels a run: at once, unless a live worker has it. Returns its status, or nil if it is unknown.
local call = ARGV[4]
cancel_run(call)
return redis.call('HGET', run_of(call), 'status')
