-- Deletes up to the given number of a node's cache entries.
local index, count = keys.CACHE_INDEX .. ARGV[4], ARGV[5]
local popped = redis.call('ZPOPMIN', index, count)
for i = 1, #popped, 2 do
  redis.call('UNLINK', keys.CACHE_ENTRY .. popped[i])
  close_account('cache', keys.CACHE_ENTRY .. popped[i])
end
