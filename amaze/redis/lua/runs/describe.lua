-- Returns a run's record, or nil if it is unknown.
return describe_run(ARGV[4])
