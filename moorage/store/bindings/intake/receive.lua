-- What an event does to its binding. A record never changes under the wave that has it: the
-- event either takes the binding from the wave, or is parked until the wave is done with it.
-- uses: bindings/states, bindings/budgets, members/holds

local PARKED = prefix .. 'parked'
local TOMBSTONE_SECONDS = 600
-- A binding that changes faster than a wave takes must still be decided.
local MOST_VOIDED = 2

-- A measure of this script's time so far. An event costs more for each member that it touches.
local effort, MOST_EFFORT = 0, 2000

local function stored(key)
  local binding = binding_of(key, 'event', 'uid', 'generation', 'targets', 'groups', 'held_in',
    'reason', 'asks', 'voided', 'evicted', 'finished', 'preempted_at')
  effort = effort + 4 + select(2, (binding.held_in or ''):gsub('"', '')) * 2
  return binding
end

local function precedes(first, second)
  local a_ms, a_seq = first:match('(%d+)-(%d+)')
  local b_ms, b_seq = second:match('(%d+)-(%d+)')
  if a_ms ~= b_ms then return tonumber(a_ms) < tonumber(b_ms) end
  return tonumber(a_seq) < tonumber(b_seq)
end

local function other_uid(event, known)
  return event.uid and known.uid and event.uid ~= known.uid
end

local function is_older(event, known)
  return event.generation and known.generation and not other_uid(event, known) and
    tonumber(event.generation) < tonumber(known.generation)
end

local function in_a_wave(binding)
  return binding.wave and call('ZSCORE', prefix .. 'waves', binding.wave)
end

local function regroup(event, binding)
  if #event.groups == 0 and (binding.groups or '[]') == '[]' then return end
  local targets = event.targets and encode_list(event.targets) or binding.targets or '[]'
  local groups = to_set(event.groups)
  await_groups(binding, false)
  for _, group in ipairs(decode_list(binding.groups)) do
    if not groups[group] then set_in_group(group, event.key, false, moment) end
  end
  for group in pairs(groups) do
    set_in_group(group, event.key, targets ~= '[]' and targets, moment)
  end
end

local function replace(event, binding, fields)
  if binding.finished then event.targets, event.evicted, event.groups = nil, nil, {} end
  -- Its source has not yet taken the preemption in, and would give back what the winner now has.
  if event.generation and tonumber(event.generation) == tonumber(binding.preempted_at) then
    event.targets, event.pieces.clusters = nil, nil
  end
  local rank = (event.created or not binding.rank) and event.rank or binding.rank
  if binding.rank and (binding.rank ~= rank or binding.score ~= event.score) then
    leave_queues(binding)
  end
  binding.rank, binding.score = rank, event.score
  regroup(event, binding)
  for _, name in ipairs({'score', 'uid', 'generation', 'asks'}) do
    if event[name] then append(fields, name, event[name]) end
  end
  append(fields, 'rank', rank)
  append(fields, 'groups', encode_list(event.groups))
  for name, piece in pairs(event.pieces) do append(fields, name, piece) end
  if event.evicted or binding.evicted then
    index_by_cluster(binding, 'evicted', event.evicted or {})
    append(fields, 'evicted', encode_list(event.evicted or {}))
  end
  if event.targets then
    local targets = encode_list(event.targets)
    -- The decision that last looked at the fleet is undone, so the fleet must be looked at again.
    if targets ~= binding.targets then call('HDEL', record_of(event.key), 'fleet') end
    release_holds(event.key, decode_list(binding.held_in), to_set(event.targets))
    index_by_cluster(binding, 'targets', event.targets)
    append(fields, 'targets', targets)
  end
end

-- An event without `pieces` was outdated: it changes nothing, and is only owed a result.
local function write_event(event, binding, queue)
  local fields = {'event', event.id}
  if event.pieces then replace(event, binding, fields) end
  if binding.wave then append(fields, 'voided', (binding.voided or 0) + 1) end
  call('HSET', record_of(event.key), unpack(fields))
  send_back(binding, queue)
end

local function take_parked(binding)
  local text = binding.rank and call('HGET', PARKED, binding.key)
  if not text then return end
  call('HDEL', PARKED, binding.key)
  local event = cjson.decode(text)
  -- A worker of an earlier release may have stored a later one.
  return precedes(binding.event, event.id) and event or nil
end

-- One event that does what both would.
local function merged(earlier, event)
  if not event.pieces then
    earlier.id = event.id
    return earlier
  end
  for name, piece in pairs(earlier.pieces or {}) do event.pieces[name] = event.pieces[name] or piece end
  for _, name in ipairs({'uid', 'generation', 'targets'}) do event[name] = event[name] or earlier[name] end
  if earlier.created and not event.created then event.created, event.rank = true, earlier.rank end
  return event
end

local function release(binding)
  release_holds(binding.key, decode_list(binding.held_in))
  release_use(binding.key)
end

local function remove(binding)
  release(binding)
  forget(binding)
end

-- A wave publishes its result, as for any other event.
local function end_run(binding, event_id)
  if not binding.finished then
    release(binding)
    finish(binding)
  end
  write_event({id = event_id, key = binding.key}, binding, STAGED)
end

-- By its workload's own status, or by that of every target.
local function says_finished(event, binding)
  if event.finished or not event.ended_in then return event.finished end
  local ended = to_set(event.ended_in)
  for _, name in ipairs(event.targets or decode_list(binding.targets)) do
    if not ended[name] then return false end
  end
  return true
end

local function is_new_run(event, binding, parked)
  if other_uid(event, binding) or (parked and other_uid(event, parked)) then return true end
  local same = not event.pieces or (event.uid and event.uid == binding.uid)
  return binding.finished and not same and not says_finished(event, binding)
end

-- Whether it is the echo of a binding that has since been deleted.
local function is_buried(event)
  local tombstone = prefix .. 'deleted:' .. event.key
  local deleted = read(tombstone, 'uid', 'generation')
  if event.uid == deleted.uid and is_older(event, deleted) then return true end
  if deleted.uid then call('DEL', tombstone) end
end

local function put_binding(event)
  local binding = stored(event.key)
  local parked = take_parked(binding)
  if is_new_run(event, binding, parked) then
    remove(binding)
    binding, parked = {key = event.key}, nil
  end
  if not binding.rank then
    if event.uid and is_buried(event) then
      return publish_result(event.key, 'DELETED', event.id, event.pieces.object)
    end
    later('SADD', prefix .. 'bindings', event.key)
  end
  if is_older(event, binding) or (parked and is_older(event, parked)) then
    event = {id = event.id, key = event.key}
  elseif event.shown then
    take_status(event.key, event.shown)
  end
  if parked then event = merged(parked, event) end
  if says_finished(event, binding) and not binding.finished then
    write_event(event, binding, STAGED)
    return end_run(stored(event.key), event.id)
  end
  local harmless = not event.pieces or event.asks == binding.asks
  if in_a_wave(binding) and (harmless or (tonumber(binding.voided) or 0) >= MOST_VOIDED) then
    return call('HSET', PARKED, event.key, cjson.encode(event))
  end
  write_event(event, binding, STAGED)
end

-- The binding as it stands after all its events, out of any wave if one was parked.
local function caught_up(key)
  local binding = stored(key)
  local parked = take_parked(binding)
  if not parked then return binding end
  write_event(parked, binding, PENDING)
  return stored(key)
end

local function delete_binding(event)
  local binding = caught_up(event.key)
  if is_older(event, binding) then return put_binding({id = event.id, key = event.key}) end
  local last = call('HGET', record_of(event.key), 'object')
  if binding.rank then remove(binding) end
  local uid, generation = event.uid or binding.uid, event.generation or binding.generation
  if uid and generation then
    call('HSET', prefix .. 'deleted:' .. event.key, 'uid', uid, 'generation', generation)
    call('EXPIRE', prefix .. 'deleted:' .. event.key, TOMBSTONE_SECONDS)
  end
  publish_result(event.key, 'DELETED', event.id, last or event.pieces.object)
end

local function finish_binding(event)
  local binding = caught_up(event.key)
  if not binding.rank then return publish_result(event.key, 'DELETED', event.id, event.pieces.object) end
  if other_uid(event, binding) or is_older(event, binding) then
    return put_binding({id = event.id, key = event.key})
  end
  end_run(binding, event.id)
end
