#!lua
-- Stores a cache entry under the version of the worker that made it.
local v, queue, question, version, milliseconds, outcome, preview = unpack(ARGV)
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local name = question .. string.sub(redis.sha1hex(version), 1, 16)
local key, index = 'amaze:cache:' .. name, 'amaze:cache-index:' .. queue

redis.call('HSET', key, 'v', v, 'queue', queue, 'version', version, 'stored_at', now,
  'outcome', outcome, 'preview', preview)
redis.call('PEXPIRE', key, milliseconds)
redis.call('ZREMRANGEBYSCORE', index, 0, now)
redis.call('ZADD', index, now + milliseconds / 1000, name)
if redis.call('PTTL', index) < tonumber(milliseconds) then
  redis.call('PEXPIRE', index, milliseconds)
end
