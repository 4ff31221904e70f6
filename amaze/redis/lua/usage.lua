-- Returns how many bytes a store takes, and how many it may. Its setting follows its name.
local store, given = ARGV[4], tonumber(ARGV[5])
return {bytes_in(store), math.floor(budget_of(store, given))}
