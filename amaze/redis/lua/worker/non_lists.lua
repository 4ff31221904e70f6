-- Returns those of a worker's lists whose key holds something else.
local found = {}
for i = 4, #ARGV do
  if not on_list('LLEN', ARGV[i]) then table.insert(found, ARGV[i]) end
end
return found
