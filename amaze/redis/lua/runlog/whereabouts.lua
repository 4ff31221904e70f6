-- Returns JSON for each of the given calls: where it is, or was last seen, or else null.
local found = {}
for i = 4, #ARGV do
  local call = whereabouts(ARGV[i])
  local text = call and cjson.encode(call) or redis.call('GET', keys.LAST_SEEN .. ARGV[i])
  found[i - 3] = text or 'null'
end
return found
