-- Every transition between a binding's states: queued, leased, settled, finished and gone.
-- docs/architecture.md has the diagram. A `binding` here is some fields of its record, and `key`.
-- uses: bindings/indexes, bindings/tenants

local LOSSES_BEFORE_TURN = 3

local function binding_of(key, ...)
  local binding = read(record_of(key), 'rank', 'score', 'wave', 'limit', ...)
  binding.key = key
  return binding
end

-- To queued ------------------------------------------------------------------------------------

local function queue_up(binding, queue)
  later('ZADD', binding.limit and SUSPECTS or queue, binding.score, binding.rank)
  join_tenant(binding)
end

-- A binding that is in a wave is left there: its commit sees what has changed meanwhile.
local function wake(key, queue)
  local binding = binding_of(key)
  if binding.rank and not binding.wave then queue_up(binding, queue) end
end

-- Takes it from any wave that has it.
local function send_back(binding, queue)
  if binding.wave then call('HDEL', record_of(binding.key), 'wave') end
  queue_up(binding, queue or PENDING)
end

-- Its commit found the room or a workload group changed.
local function lose(binding, cause)
  call('HSET', record_of(binding.key), 'lost_on', cause)
  local losses = call('HINCRBY', record_of(binding.key), 'losses', 1)
  send_back(binding, losses >= LOSSES_BEFORE_TURN and TURNS)
end

-- A lost wave is seldom a binding's doing, and small waves are slow, so it is tried again whole.
-- From its second loss it goes on in eighths, until one that crashes its worker is alone.
local function suspect(key, wave_size)
  local record = record_of(key)
  local parts = call('HEXISTS', record, 'limit') == 1 and 8 or 1
  call('HSET', record, 'limit', math.ceil(wave_size / parts))
  if wave_size == 1 and call('HINCRBY', record, 'crashes', 1) >= 2 then
    call('HSET', record, 'crashed', 1)
  end
  send_back(binding_of(key))
end

-- To leased ------------------------------------------------------------------------------------

local function unqueue(ranks, keys)
  save_bindings()
  for _, queue in ipairs(QUEUES) do call_each('ZREM', queue, ranks) end
  leave_tenants(ranks)
  call_each('ZREM', RETRIES, keys)
  call_each('ZREM', ALARMS, keys)
end

-- Returns the keys of those that the wave got, and their least and greatest score.
local function lease(ranks, wave_id)
  local keys, top, bottom = {}, math.huge, -math.huge
  for _, rank in ipairs(ranks) do
    local key = key_of(rank)
    local score, wave = unpack(call('HMGET', record_of(key), 'score', 'wave'))
    if score and not wave then
      call('HSET', record_of(key), 'wave', wave_id)
      append(keys, key)
      top, bottom = math.min(top, score), math.max(bottom, score)
    end
  end
  unqueue(ranks, keys)
  return keys, top, bottom
end

-- The binding, if the wave still has it.
local function leased(key, wave)
  local binding = binding_of(key, 'event', 'targets', 'groups', 'held_in', 'reason', 'attempts',
    'since')
  return binding.wave == wave.id and binding or nil
end

-- Keeping room ---------------------------------------------------------------------------------

-- Those that the room was kept from are woken.
local function stop_keeping(binding)
  call('ZREM', KEEPING, binding.rank or '')
  call('ZREM', KEEPERS, binding.rank or '')
  call('ZREM', KEEPING_ENDS, binding.key)
  if call('HDEL', record_of(binding.key), 'reserved') == 1 then signal('all') end
end

-- Any binding that falls short keeps room for a while. With `moorage/keep-room` it has no limit.
local function keep_room(binding, keeps, fields)
  if keeps == 'always' then
    call('ZREM', KEEPING, binding.rank)
    call('ZADD', KEEPERS, binding.score, binding.rank)
    call('ZADD', KEEPING_ENDS, '+inf', binding.key)
  elseif binding.since then
    if not keeps or call('ZSCORE', KEEPERS, binding.rank) then stop_keeping(binding) end
  elseif keeps then
    call('ZADD', KEEPING, binding.score, binding.rank)
    call('ZADD', KEEPING_ENDS, now + args.reserve_seconds, binding.key)
  end
  if keeps and not binding.since then append(fields, 'since', tostring(now)) end
  if binding.since and not keeps then call('HDEL', record_of(binding.key), 'since') end
end

-- A wave has kept room for some, and found that others could never fit.
local function note_keeping(kept, hopeless)
  for _, key in ipairs(kept) do
    if call('ZSCORE', KEEPING_ENDS, key) then
      call('HSET', record_of(key), 'reserved', 1)
    else
      signal('all')
    end
  end
  for _, key in ipairs(hopeless) do stop_keeping(binding_of(key)) end
end

-- To settled -----------------------------------------------------------------------------------

local function move(binding, item, wave, fields)
  local targets = encode_list(item.targets)
  index_by_cluster(binding, 'targets', item.targets)
  append(fields, 'targets', targets)
  for group in pairs(item.groups or {}) do
    set_in_group(group, binding.key, #item.targets > 0 and targets, wave.id .. '/' .. binding.key)
  end
end

-- Files the binding under whatever its decision says would change it.
local function await_change(binding, item, wave, fields)
  if item.waits then
    later('ZADD', WAITING, binding.score, binding.rank)
    join_tenant(binding)
    append(fields, 'wants', blob(item.waits))
    -- A signal given since the wave opened must still reach it.
    if counter('checked') > tonumber(wave.changes) then call('HSET', STATE, 'checked', wave.changes) end
  end
  keep_room(binding, item.keeps, fields)
  if item.at then later('ZADD', ALARMS, item.at, binding.key) end
  if item.retry_in then later('ZADD', RETRIES, now + item.retry_in, binding.key) end
  append(fields, 'attempts', item.retry_in and (binding.attempts or 0) + 1 or '0')
  append(fields, 'seen', wave.changes)
  later(item.follows and 'SADD' or 'SREM', FOLLOWERS, binding.key)
  await_groups(binding, item.failed)
end

-- Stores a decision from settlement.py, with the commit's own `fields`, and publishes its result.
local function settle(binding, item, wave, fields)
  local record = record_of(binding.key)
  append(fields, 'answered', binding.event)
  append(fields, 'decided_in', wave.id)
  append(fields, 'reason', item.reason)
  if item.saw_fleet then append(fields, 'fleet', wave.fleet) end
  for name, index in pairs(item.fields) do append(fields, name, blob(index)) end
  if item.targets then move(binding, item, wave, fields) end
  await_change(binding, item, wave, fields)
  count_outcome(binding.reason, item.reason)
  call('HSET', record, unpack(fields))
  call('HDEL', record, 'wave', 'losses', 'lost_on', 'crashed', 'stuck', 'voided')
  if binding.limit and not item.crashed then call('HDEL', record, 'limit', 'crashes') end
  wave.fleet_now = wave.fleet_now or call('HGET', STATE, 'fleet') or ''
  if wave.fleet_now ~= wave.fleet then wake(binding.key, PENDING) end
  if not item.result then return 'kept' end
  publish_result(binding.key, item.type, binding.event, blob(item.result))
  return 'published'
end

-- To finished, and gone ------------------------------------------------------------------------

local function leave_queues(binding)
  stop_keeping(binding)
  unqueue({binding.rank}, {binding.key})
end

-- Nothing wakes it any more, and no other binding's decision depends on it.
local function withdraw(binding)
  index_by_cluster(binding, 'targets', {})
  index_by_cluster(binding, 'evicted', {})
  await_groups(binding, false)
  for _, group in ipairs(decode_list(binding.groups)) do
    set_in_group(group, binding.key, false, moment)
  end
  later('SREM', FOLLOWERS, binding.key)
  later('ZREM', prefix .. 'preemptible', binding.key)
  leave_queues(binding)
end

-- One with a uid has a source that deletes it, and that would bring it back to life if it expired.
local function finish(binding)
  withdraw(binding)
  local record = record_of(binding.key)
  call('HSET', record, 'finished', now, 'groups', '[]')
  call('HDEL', record, 'targets', 'evicted', 'held_in')
  if call('HEXISTS', record, 'uid') == 0 then call('ZADD', FINISHED, now, binding.key) end
end

local function forget(binding)
  withdraw(binding)
  count_outcome(binding.reason, false)
  later('SREM', prefix .. 'bindings', binding.key)
  call('ZREM', FINISHED, binding.key)
  call('DEL', record_of(binding.key))
end
