-- Returns a message that a worker popped but will not run. A duplicate would be harmless.
local list, message = unpack(ARGV, 4)
push('RPUSH', list, message)
