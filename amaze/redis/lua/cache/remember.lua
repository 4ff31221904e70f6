-- Stores a cache entry under the version of the worker that made it.
local v, queue, digest, version, milliseconds, outcome, preview = unpack(ARGV, 4)
local stored_at = time[1] + time[2] / 1e6
local name = digest .. string.sub(redis.sha1hex(version), 1, 16)
local key, index = keys.CACHE_ENTRY .. name, keys.CACHE_INDEX .. queue

redis.call('HSET', key, 'v', v, 'queue', queue, 'version', version, 'stored_at', stored_at,
  'outcome', outcome, 'preview', preview)
redis.call('PEXPIRE', key, milliseconds)
redis.call('ZREMRANGEBYSCORE', index, 0, stored_at)
redis.call('ZADD', index, stored_at + milliseconds / 1000, name)
if redis.call('PTTL', index) < tonumber(milliseconds) then
  redis.call('PEXPIRE', index, milliseconds)
end
