-- Keeps a blob for a call. Returns 1 if Redis has its data already.
local call, digest = unpack(ARGV, 4)
local key = keys.BLOB .. digest
redis.call('HSET', key, call, 1)
redis.call('PEXPIRE', key, KEEP)
-- Noted at once, as the worker may die, or find Redis full, before it stores the outcome.
local held = redis.call('HGET', record_of(call), 'values')
if held then redis.call('HSET', record_of(call), 'values', held .. ' ' .. digest) end
return redis.call('HEXISTS', key, 'data')
