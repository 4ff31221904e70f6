-- Forgets calls that their driver is done with. Each comes with the blobs that it sent.
for i = 4, #ARGV, 2 do
  local call = ARGV[i]
  local driver = redis.call('HGET', record_of(call), 'driver')
  if driver == me then discard(call) end
  if driver == me or not driver then release_blobs(call, ARGV[i + 1]) end
end
