-- Renews the caller's lease, and drops what lies before `unread` in its inbox unless that is empty.
-- Returns now, and when it last renewed (0 if Redis doesn't know).
local own_timeout, unread = unpack(ARGV, 4)
local before = redis.call('SET', keys.LEASE .. me, now .. ' ' .. own_timeout, 'PX', KEEP, 'GET')
before = tonumber(string.match(before or '', '^%d+') or 0)
-- The time to look for the caller's death need only be put off before it comes.
local PERIOD = ORPHAN_GRACE - 1000
if math.floor(now / PERIOD) ~= math.floor(before / PERIOD) then
  redis.call('ZADD', keys.PROCESSES, now + ORPHAN_GRACE, me)
  redis.call('PEXPIRE', keys.PROCESSES, KEEP)
end
if unread ~= '' then redis.call('XTRIM', keys.INBOX .. me, 'MINID', unread) end
return {now, before}
