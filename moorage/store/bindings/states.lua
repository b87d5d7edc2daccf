-- Every transition between a binding's states: queued, leased, settled and gone.
-- docs/architecture.md has the diagram. A `binding` here is some fields of its record, and `key`.
-- uses: bindings/queues, bindings/indexes

local LOSSES_BEFORE_TURN = 3

local function binding_of(key, ...)
  local binding = read(record_of(key), 'rank', 'score', 'wave', 'limit', ...)
  binding.key = key
  return binding
end

-- To queued ------------------------------------------------------------------------------------

local function queue_up(binding, queue)
  later('ZADD', binding.limit and SUSPECTS or queue, binding.score, binding.rank)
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

-- It goes on in a smaller wave, so that one which crashes its worker ends up alone.
local function suspect(key, wave_size)
  local record = record_of(key)
  call('HSET', record, 'limit', math.ceil(wave_size / 8))
  if wave_size == 1 and call('HINCRBY', record, 'crashes', 1) >= 2 then
    call('HSET', record, 'crashed', 1)
  end
  send_back(binding_of(key))
end

-- To leased ------------------------------------------------------------------------------------

local function unqueue(ranks, keys)
  save_bindings()
  for _, queue in ipairs(QUEUES) do call_each('ZREM', queue, ranks) end
  call_each('ZREM', RETRIES, keys)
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

local function start_keeping(binding, fields)
  append(fields, 'since', tostring(now))
  call('ZADD', KEEPING, binding.score, binding.rank)
  call('ZADD', KEEPING_ENDS, now + args.reserve_seconds, binding.key)
end

-- Those that the room was kept from are woken.
local function stop_keeping(binding)
  call('ZREM', KEEPING, binding.rank or '')
  call('ZREM', KEEPING_ENDS, binding.key)
  if call('HDEL', record_of(binding.key), 'reserved') == 1 then signal('all') end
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
  index_targets(binding, item.targets)
  append(fields, 'targets', targets)
  for group in pairs(item.groups or {}) do
    set_in_group(group, binding.key, #item.targets > 0 and targets, wave.id .. '/' .. binding.key)
  end
end

-- Files the binding under whatever its decision says would change it.
local function await_change(binding, item, wave, fields)
  if item.waits then
    later('ZADD', WAITING, binding.score, binding.rank)
    append(fields, 'wants', blob(item.waits))
    -- A signal given since the wave opened must still reach it.
    if counter('checked') > tonumber(wave.changes) then call('HSET', STATE, 'checked', wave.changes) end
    if item.keeps and not binding.since then start_keeping(binding, fields) end
  elseif binding.since then
    stop_keeping(binding)
    call('HDEL', record_of(binding.key), 'since')
  end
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
  if not item.skipped then append(fields, 'fleet', wave.fleet) end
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

-- To gone --------------------------------------------------------------------------------------

local function leave_queues(binding)
  stop_keeping(binding)
  unqueue({binding.rank}, {binding.key})
end

local function forget(binding)
  local key = binding.key
  index_targets(binding, {})
  await_groups(binding, false)
  for _, group in ipairs(decode_list(binding.groups)) do set_in_group(group, key, false, moment) end
  count_outcome(binding.reason, false)
  later('SREM', FOLLOWERS, key)
  later('SREM', prefix .. 'bindings', key)
  leave_queues(binding)
  call('DEL', record_of(key))
end
