#!lua flags=no-writes
-- Returns the format version and the outcome of the cache entry for a question, under the version
-- of the node's workers.
local queue, question = unpack(ARGV)
local version = redis.call('HGET', 'amaze:cached:' .. queue, 'version')
if not version then return {} end
local key = 'amaze:cache:' .. question .. string.sub(redis.sha1hex(version), 1, 16)
return redis.call('HMGET', key, 'v', 'outcome')
