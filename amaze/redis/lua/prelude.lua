-- G.N stands for a queue, P for the id of a process, and C for the id of a call.
--
--   G.N, G.N\6\22<step>  list     kombu's queue, one list for each priority
--   celery-task-meta-C   string   Celery's result, with the packed outcome
--   amaze:call:C         hash     the call record
--   amaze:value:<hash>   hash     `data`, and one field for each call that holds it
--   amaze:task:<id>      string   the latest call for a LangGraph task, for adoption
--   amaze:inbox:P        stream   notices and frames for a process
--   amaze:lease:P        string   when it last renewed its lease, and its own timeout
--   amaze:alive:P        channel  it subscribes as long as it lives
--   amaze:member:P       string   what a worker serves
--   amaze:workers:G.N    set      the workers that consume the queue
--   amaze:nodes          zset     queues, by when they last had a worker or a waiting call
--   amaze:held:G.N       zset     calls held back by the node's limits, by priority and age
--   amaze:running:G.N    set      claims that count towards max_concurrency
--   amaze:starts:G.N     zset     claims that count towards rate_limit
--   amaze:rejected       list     the latest queue entries that were not calls
--
-- A record's `state` is queued, held, running, lost or done. A claim's token is "P:<number>".
-- Replies can be lost and scripts sent again, so each one is idempotent.

-- The caller, when it last got back in touch with Redis, and its AMAZE_WORKER_TIMEOUT.
local me, since, timeout = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local RESULT_KEEP = 300000
local UNSUBSCRIBED_GRACE = 1500
local ADOPTION_WINDOW = 600000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function record_of(call) return 'amaze:call:' .. call end

local function result_of(call) return 'celery-task-meta-' .. call end

local function holder_of(token) return string.match(token, '^[^:]*') end

local function list_of(queue, step)
  return tonumber(step) == 0 and queue or queue .. '\6\22' .. step
end

-- A queue's name has no prefix, so another program may keep something else under it. That key is
-- not ours to change. Returns nil for such a key.
local function on_list(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if not string.find(reply.err, 'WRONGTYPE', 1, true) then error(reply) end
  return nil
end

-- When the oldest message in a list was first published, or nil if the list is empty.
local function oldest_in(list)
  local message = on_list('LINDEX', list, -1)
  return message and tonumber(string.match(message, '^{"queued_at":(%d+)') or 0) or nil
end

local function notify(process, to, kind, attempt, detail, data)
  local inbox = 'amaze:inbox:' .. process
  redis.call('XADD', inbox, '*',
    'to', to, 'kind', kind, 'attempt', attempt or 0, 'detail', detail or '', 'data', data or '')
  redis.call('PEXPIRE', inbox, KEEP)
end

local function subscribed(process)
  return redis.call('PUBSUB', 'NUMSUB', 'amaze:alive:' .. process)[2] > 0
end

-- The caller's own lease is old or gone if Redis stood still or was wiped, and then all are.
local function can_judge()
  if me == '' then return true end
  return now - (string.match(redis.call('GET', 'amaze:lease:' .. me) or '', '^%d+') or 0) <= STALL
end

-- For how many milliseconds a dead process has been silent, or nil if it lives.
local function silence(process)
  local lease = redis.call('GET', 'amaze:lease:' .. process) or '0 0'
  if lease == 'left' then return math.huge end
  local renewed, own_timeout = string.match(lease, '(%d+) (%d+)')
  renewed, own_timeout = tonumber(renewed), tonumber(own_timeout)
  local age = now - math.max(renewed, since)
  local dead = age > (own_timeout > 0 and own_timeout or timeout)
    -- A restart of Redis drops all subscriptions, so one counts only once its process is back.
    or age > UNSUBSCRIBED_GRACE and renewed >= since and not subscribed(process)
  return dead and can_judge() and age or nil
end

-- Someone resumes the thread, which is evidence enough: don't wait for the lease to age.
local function has_gone(driver) return not subscribed(driver) or silence(driver) ~= nil end

local function let_go(call, digests)
  for digest in string.gmatch(digests or '', '%S+') do
    local key = 'amaze:value:' .. digest
    redis.call('HDEL', key, call)
    if redis.call('HLEN', key) == redis.call('HEXISTS', key, 'data') then
      redis.call('UNLINK', key)
    end
  end
end

local function store_failure(call, status, kind, reason)
  local result = cjson.encode({task_id = call, status = status, traceback = cjson.null,
    result = {exc_type = kind, exc_message = {reason}}})
  redis.call('SET', result_of(call), result, 'PX', RESULT_KEEP)
  redis.call('PUBLISH', result_of(call), result)
end

-- Ends a call whose outcome nobody needs, or needs any longer.
local function discard(call)
  local state, queue, step, message, token, values, task = unpack(redis.call('HMGET',
    record_of(call), 'state', 'queue', 'step', 'message', 'token', 'values', 'task'))
  if not state then return end
  if state == 'done' then
    redis.call('PEXPIRE', result_of(call), RESULT_KEEP)
  else
    if state == 'queued' then on_list('LREM', list_of(queue, step), -1, message) end
    if state == 'held' then redis.call('ZREM', 'amaze:held:' .. queue, call) end
    if state == 'running' then notify(holder_of(token), token, 'drop') end
    store_failure(call, 'REVOKED', 'TaskRevokedError', 'cancelled')
  end
  if task ~= '' and redis.call('GET', 'amaze:task:' .. task) == call then
    redis.call('DEL', 'amaze:task:' .. task)
  end
  let_go(call, values)
  redis.call('UNLINK', record_of(call))
end

-- Discards a call if its driver has been silent for `grace` and nobody can still adopt it.
local function discard_orphan(call, driver, adoptable, grace)
  if (silence(driver) or 0) <= (adoptable == '1' and ADOPTION_WINDOW or grace) then return false end
  discard(call)
  return true
end

local function push(command, list, message)
  return on_list(command, list, message) and redis.call('PEXPIRE', list, KEEP)
end

-- Returns the call's driver if `token` is its claim. A failover may have lost the claim's write.
local function assert_claim(call, token, attempt)
  local state, current, claimant, driver = unpack(redis.call('HMGET',
    record_of(call), 'state', 'attempt', 'token', 'driver'))
  if state == 'queued' and current == attempt then
    redis.call('HSET', record_of(call), 'state', 'running', 'token', token)
    return driver
  end
  return state == 'running' and claimant == token and driver
end

local function lose(call, driver, attempt, queue, token, reason)
  redis.call('HSET', record_of(call), 'state', 'lost')
  redis.call('SREM', 'amaze:running:' .. queue, token)
  notify(driver, call, reason, attempt)
end

-- How many more calls a node's limits allow at this moment.
local function room(queue, running, starts, window)
  local free = math.huge
  if running > 0 then free = running - redis.call('SCARD', 'amaze:running:' .. queue) end
  if starts > 0 then
    redis.call('ZREMRANGEBYSCORE', 'amaze:starts:' .. queue, 0, now - window)
    free = math.min(free, starts - redis.call('ZCARD', 'amaze:starts:' .. queue))
  end
  return free
end

-- Puts the first `count` held calls back at the front of the queue.
local function wake(queue, count)
  if count <= 0 then return end
  local held = redis.call('ZPOPMIN', 'amaze:held:' .. queue, math.min(count, 1000))
  for i = #held - 1, 1, -2 do
    local call = held[i]
    local state, step, message, driver, attempt = unpack(redis.call('HMGET',
      record_of(call), 'state', 'step', 'message', 'driver', 'attempt'))
    if state == 'held' then
      redis.call('HSET', record_of(call), 'state', 'queued', 'woken', 1)
      push('RPUSH', list_of(queue, step), message)
      notify(driver, call, 'queued', attempt)
    end
  end
end

local function live_workers(queue)
  local live, dead = {}, {}
  for _, worker in ipairs(redis.call('SMEMBERS', 'amaze:workers:' .. queue)) do
    table.insert(silence(worker) and dead or live, worker)
  end
  return live, dead
end

local function list_node(queue)
  redis.call('ZADD', 'amaze:nodes', now, queue)
  redis.call('PEXPIRE', 'amaze:nodes', KEEP)
end

