-- What the scripts of durable runs share. Scripts get these paragraphs as they get the prelude's.
--
-- A run is a call whose driver is NOBODY. Its call record holds the job, the attempt and the
-- claim, and goes when the run ends. The run's own record, under the same id, stays for its readers.
-- No key of a run that waits or runs has an expiry.

local function run_of(call) return keys.DURABLE .. call end

local function is_open(status) return status == 'queued' or status == 'running' end

-- Compares the ids of two events.
local function is_later(id, other)
  local attempt, number = string.match(id, '(%d+)%-(%d+)')
  local its_attempt, its_number = string.match(other, '(%d+)%-(%d+)')
  if attempt ~= its_attempt then return tonumber(attempt) > tonumber(its_attempt) end
  return tonumber(number) > tonumber(its_number)
end

-- A reader is told once, and then asks again.
local function wake_readers(call, prefix)
  for _, process in ipairs(redis.call('SMEMBERS', prefix .. call)) do notify(process, call, 'news') end
  redis.call('DEL', prefix .. call)
end

-- Takes a run off its queue's two indexes, and returns their name. Each build has its own.
local function unindex_run(call)
  local queue, build, claim = unpack(redis.call('HMGET', run_of(call), 'queue', 'build', 'claim'))
  queue = of_build(queue, build)
  redis.call('ZREM', keys.DURABLE_QUEUED .. queue, call)
  if claim then redis.call('ZREM', keys.DURABLE_CLAIMED .. queue, claim .. ' ' .. call) end
  redis.call('HDEL', run_of(call), 'claim', 'missed_at')
  return queue
end

-- Lists a run that is not over under its queue and build, wherever it waits or runs.
local function list_run(index, call)
  redis.call('SADD', keys.DURABLE_OPEN .. index, call)
  redis.call('SADD', keys.DURABLE_QUEUES, index)
end

local function unlist_run(index, call)
  redis.call('SREM', keys.DURABLE_OPEN .. index, call)
  if redis.call('EXISTS', keys.DURABLE_OPEN .. index) == 0 then
    redis.call('SREM', keys.DURABLE_QUEUES, index)
  end
end

-- Queues a run's message. A run that has had its turn before goes to the front.
local function enqueue_run(call, at_front)
  local index = unindex_run(call)
  local queue, step, message, queued_at = unpack(redis.call('HMGET',
    record_of(call), 'queue', 'step', 'message', 'queued_at'))
  queued_at = at_front and queued_at or now
  redis.call('ZADD', keys.DURABLE_QUEUED .. index, queued_at, call)
  if not message then return end
  if index ~= queue then list_nodes({queue}, build_of(step)) end
  message = string.gsub(message, '^{"queued_at":%d+,', '{')
  message = '{"queued_at":' .. queued_at .. ',' .. string.sub(message, 2)
  redis.call('HSET', record_of(call), 'state', 'queued', 'message', message, 'queued_at', queued_at)
  local list = list_of(queue, step)
  if on_list(at_front and 'RPUSH' or 'LPUSH', list, message) then redis.call('PERSIST', list) end
end

-- Brings a run's record and indexes up to date with the claim on its call.
local function note_claim(call, token)
  if redis.call('HGET', run_of(call), 'claim') == token then return end
  redis.call('ZADD', keys.DURABLE_CLAIMED .. unindex_run(call), 0, token .. ' ' .. call)
  redis.call('HSET', run_of(call), 'status', 'running', 'claim', token, 'updated_at', now)
end

local function holds_run(call, attempt, token)
  if not check_or_restore_claim(call, token, attempt) then return false end
  note_claim(call, token)
  return true
end

local function delete_run(key)
  local call, thread = named_by(keys.DURABLE, key), redis.call('HGET', key, 'thread_id')
  if thread then redis.call('ZREM', keys.THREAD_RUNS .. thread, call) end
  redis.call('UNLINK', key, keys.DURABLE_EVENTS .. call)
end

-- Gives the thread to its next run, and forgets the thread's runs that have expired.
local function leave_thread(call, thread, keep)
  local line, history = keys.THREAD_LINE .. thread, keys.THREAD_RUNS .. thread
  local held_thread = redis.call('LINDEX', line, 0) == call
  redis.call('LREM', line, 1, call)
  local following = redis.call('LINDEX', line, 0)
  if following and held_thread then enqueue_run(following) end
  for _, oldest in ipairs(redis.call('ZRANGE', history, 0, 1)) do
    if redis.call('EXISTS', run_of(oldest)) == 0 then redis.call('ZREM', history, oldest) end
  end
  if not following then redis.call('PEXPIRE', history, keep) end
end

-- Ends a run and its calls. Older runs make room before this one counts, so that even a result
-- larger than the budget reaches those who wait for it.
local function end_run(call, status, outcome)
  local run, queue = run_of(call), unindex_run(call)
  for _, child in ipairs(redis.call('SMEMBERS', keys.DURABLE_CALLS .. call)) do discard(child) end
  discard(call)
  redis.call('UNLINK', keys.DURABLE_CALLS .. call, keys.DURABLE_NOTES .. call)
  unlist_run(queue, call)
  redis.call('HSET', run, 'status', status, 'outcome', outcome, 'updated_at', now)
  local thread, keep, given, bytes = unpack(redis.call('HMGET',
    run, 'thread_id', 'keep', 'budget', 'bytes'))
  redis.call('PEXPIRE', run, keep)
  redis.call('PEXPIRE', keys.DURABLE_EVENTS .. call, keep)
  leave_thread(call, thread, keep)
  local ages = keys.AGES .. 'durable'
  for _, key in ipairs(redis.call('ZRANGE', ages, 0, now, 'BYSCORE', 'LIMIT', 0, 100)) do
    close_account('durable', key)
  end
  local details = redis.call('HSTRLEN', run, 'details')
  -- A stream takes its memory in blocks of 4 kB.
  local size = weight(#outcome + details + 3 * #thread, 1800) + (bytes and bytes + 4400 or 0)
  make_room('durable', math.max(budget_of('durable', tonumber(given)) - size, 0), delete_run)
  account('durable', {[run] = size}, now + keep, tonumber(keep))
  redis.call('ZADD', keys.DURABLE_ENDED, now, call)
  redis.call('PEXPIRE', keys.DURABLE_ENDED, KEEP)
  wake_readers(call, keys.DURABLE_READERS)
  wake_readers(call, keys.DURABLE_WAITERS)
end

-- Ends a run in the run log, where no worker is left to do so.
local function end_logged_run(call, status, reason)
  local id = redis.call('HGET', run_of(call), 'id')
  local logged, started_at = unpack(redis.call('HMGET', keys.RUN .. id, 'status', 'started_at'))
  if logged ~= 'running' then return end
  local keep, index = redis.call('PTTL', keys.RUN .. id), keys.RUNS_BY_STATUS .. status
  local ending = {event = 'run-end', status = status, ts = now / 1000}
  redis.call('HSET', keys.RUN .. id, 'status', status, 'ended_at', ending.ts)
  if reason then
    ending.error, ending.error_kind = reason, 'proxy_block'
    redis.call('HSET', keys.RUN .. id, 'error', reason, 'error_kind', ending.error_kind)
  end
  redis.call('XADD', keys.EVENTS .. id, '*', 'json', cjson.encode(ending))
  redis.call('PEXPIRE', keys.EVENTS .. id, keep)
  redis.call('ZREM', keys.RUNS_BY_STATUS .. 'running', id)
  redis.call('ZADD', index, started_at, id)
  if redis.call('PTTL', index) < keep then redis.call('PEXPIRE', index, keep) end
end

local function end_cancelled_run(call)
  end_logged_run(call, 'cancelled')
  end_run(call, 'cancelled', '')
end

-- A run that a worker has keeps its thread until that worker has stopped writing to it.
local function cancel_run(call)
  if not is_open(redis.call('HGET', run_of(call), 'status')) then return end
  local state, token = unpack(redis.call('HMGET', record_of(call), 'state', 'token'))
  if state ~= 'running' or silence(holder_of(token)) then return end_cancelled_run(call) end
  redis.call('HSET', run_of(call), 'cancelling', 1)
  notify(holder_of(token), token, 'cancel')
end

-- The fields of `protocol.run.RunRecord`, or false. A dead worker's run waits for the next.
local function describe_run(call)
  local fields = redis.call('HMGET', run_of(call), 'v', 'id', 'graph_id', 'thread_id', 'status',
    'strategy', 'attempt', 'created_at', 'updated_at', 'details', 'claim')
  local claim = table.remove(fields)
  if claim and silence(holder_of(claim)) then fields[5] = 'queued' end
  return fields[1] and fields
end

