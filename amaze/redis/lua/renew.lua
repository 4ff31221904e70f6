-- Renews the caller's lease and drops what it has read from its inbox. Returns now, and when
-- it last renewed (0 if Redis doesn't know).
local own_timeout, unread = unpack(ARGV, 4)
local lease = keys.LEASE .. me
local before = redis.call('SET', lease, now .. ' ' .. own_timeout, 'PX', KEEP, 'GET')
redis.call('ZADD', keys.PROCESSES, now + ORPHAN_GRACE, me)
redis.call('PEXPIRE', keys.PROCESSES, KEEP)
redis.call('XTRIM', keys.INBOX .. me, 'MINID', unread)
return {now, tonumber(string.match(before or '', '^%d+') or 0)}
