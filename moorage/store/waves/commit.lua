-- Commits part of a wave, all or nothing for each binding: its decision, holds, result and retry.
-- Returns a word for each: published, kept (nothing to publish), superseded, lost or requeued.
-- uses: members/facts, bindings/queues, bindings/indexes, waves/phases

local LOSSES_BEFORE_TURN = 3
local id = args.wave
local wave = read(wave_of(id), 'phase', 'freed', 'changes', 'fleet', 'lost')
if wave.phase ~= 'deciding' then return {} end
local fleet_moved = (call('HGET', STATE, 'fleet') or '') ~= wave.fleet

-- The marks and watches of holds that others have changed since this wave read the member.
local function newcomers(member)
  if member.newcomers then return member.newcomers end
  local seen = {marks = {}, watches = {}}
  for _, field in ipairs(call('ZRANGEBYSCORE', member.log, '(' .. args.offsets[member.name], '+inf')) do
    local key = field:sub(1, #HOLD) == HOLD and field:sub(#HOLD + 1)
    local hold = key and call('HGET', record_of(key), 'decided_in') ~= id and get_hold(member, key)
    if hold then
      seen.marks['*'] = true
      for _, mark in ipairs(hold.marks or {}) do seen.marks[mark] = true end
      for _, watch in ipairs(hold.watches or {}) do seen.watches[watch] = true end
    end
  end
  member.newcomers = seen
  return seen
end

local function meets_newcomer(member, hold)
  member.watch_offset = member.watch_offset or
    tonumber(call('HGET', member.meta, 'watch_offset')) or 0
  if not hold.watches and member.watch_offset <= args.offsets[member.name] then return false end
  local seen = newcomers(member)
  for _, watch in ipairs(hold.watches or {}) do
    if seen.marks[watch] then return true end
  end
  for _, mark in ipairs(hold.marks or {}) do
    if seen.watches[mark] then return true end
  end
  return seen.watches['*']
end

-- Says what no longer has room for the part of `new` that `old` does not already hold.
local function obstacle(member, old, new)
  local grows = false
  for account, amounts in pairs(new.debits) do
    local free, held = free_in(member, account), held_in(member, account).amounts
    local had = old and old.debits[account] or {}
    for resource, amount in pairs(amounts) do
      local more = amount - (had[resource] or 0)
      if more > 0 and (free[resource] or 0) - (held[resource] or 0) < more then
        return resource .. ' on ' .. account .. ' of ' .. member.name
      end
      grows = grows or more > 0
    end
  end
  if grows and meets_newcomer(member, new) then return 'the pod rules of ' .. member.name end
end

-- Reads the holds that an item changes, and says what stands in its way, if anything.
local function check(item, held_in)
  for group, stamp in pairs(item.groups or {}) do
    if (call('HGET', prefix .. 'group:' .. group, '') or '') ~= stamp then
      return 'the workload group ' .. group
    end
  end
  item.swaps = {}
  for name, index in pairs(item.holds or {}) do
    local member, text = member_of(name), index > 0 and blob(index)
    local old, new = held_in[name] and get_hold(member, item.key), text and cjson.decode(text)
    local cause = item.must_fit and new and obstacle(member, old, new)
    if cause then return cause end
    append(item.swaps, {member = member, old = old, new = new, text = text})
  end
end

local function frees_room(old, new)
  for account, amounts in pairs(old.debits) do
    local kept = new and new.debits[account] or {}
    for resource, amount in pairs(amounts) do
      if (kept[resource] or 0) < amount then return true end
    end
  end
end

local held_at = tostring(now)

local function swap_holds(item, binding, fields)
  if #item.swaps == 0 then return end
  local held_in, names = binding.held_in, {}
  for _, swap in ipairs(item.swaps) do
    local member = swap.member
    swap_hold(member, item.key, swap.old, swap.new, swap.text)
    if swap.old and frees_room(swap.old, swap.new) then
      member.freed = true
      -- The pods that its status has shown may be the ones that now go.
      forget_shown(member, item.key)
    end
    if swap.new then append(member.new_holds, held_at, item.key) end
    held_in[member.name] = swap.new and true or nil
  end
  for name in pairs(held_in) do append(names, name) end
  append(fields, 'held_in', encode_list(names))
end

local function move(item, binding, fields)
  local targets = encode_list(item.targets)
  retarget(item.key, decode_list(binding.targets), item.targets)
  append(fields, 'targets', targets)
  for group in pairs(item.groups or {}) do
    set_in_group(group, item.key, #item.targets > 0 and targets, id .. '/' .. item.key)
  end
end

local function wait_for_room(item, binding, fields)
  call('ZADD', WAITING, binding.score, binding.rank)
  -- Room freed since this wave's estimates must still wake it.
  if counter('swept') > tonumber(wave.freed) then call('HSET', STATE, 'swept', wave.freed) end
  if item.claims and not binding.since then
    append(fields, 'since', held_at)
    call('ZADD', CLAIMS, binding.score, binding.rank)
    call('ZADD', CLAIM_ENDS, now + args.reserve_seconds, item.key)
  end
end

local function arrange_next(item, binding, fields)
  if item.waits then wait_for_room(item, binding, fields) end
  if binding.since and not item.waits then
    end_claim(item.key, binding.rank)
    call('HDEL', record_of(item.key), 'since')
  end
  if item.retry_in then call('ZADD', RETRIES, now + item.retry_in, item.key) end
  append(fields, 'attempts', item.retry_in and (binding.attempts or 0) + 1 or 0)
  append(fields, 'seen', wave.changes)
  call(item.follows and 'SADD' or 'SREM', FOLLOWERS, item.key)
  if binding.groups ~= '[]' then
    wait_on_groups(item.key, decode_list(binding.groups), item.failed)
  end
end

local function write(item, binding)
  local record = record_of(item.key)
  local fields = {'answered', binding.event, 'decided_in', id, 'reason', item.reason}
  if not item.skipped then append(fields, 'fleet', wave.fleet) end
  for name, index in pairs(item.fields or {}) do append(fields, name, blob(index)) end
  swap_holds(item, binding, fields)
  if item.targets then move(item, binding, fields) end
  arrange_next(item, binding, fields)
  tally(binding.reason, item.reason)
  call('HSET', record, unpack(fields))
  call('HDEL', record, 'wave', 'losses', 'lost_on', 'crashed', 'stuck')
  if binding.limit and not item.crashed then call('HDEL', record, 'limit', 'crashes') end
  if fleet_moved then enqueue(item.key, PENDING) end
  if not item.result then return 'kept' end
  publish_result(item.key, item.type, binding.event, blob(item.result))
  return 'published'
end

local function requeue(key, queue)
  call('HDEL', record_of(key), 'wave')
  enqueue(key, queue)
end

local function commit(item)
  local binding = read(record_of(item.key), 'wave', 'event', 'rank', 'score', 'targets', 'groups',
    'held_in', 'reason', 'attempts', 'since', 'limit')
  if binding.wave ~= id then
    wave.lost = wave.lost or item.holds ~= nil
    return 'superseded'
  end
  if item.suspect then
    suspect(item.key, args.size)
    return 'requeued'
  end
  -- It may have fallen short only of room that a decision took and then did not keep.
  if item.again or (item.waits and wave.lost) then
    wave.lost = wave.lost or item.holds ~= nil
    requeue(item.key, PENDING)
    return 'requeued'
  end
  binding.held_in = to_set(decode_list(binding.held_in))
  local cause = check(item, binding.held_in)
  if not cause then return write(item, binding) end
  wave.lost = true
  call('HINCRBY', STATE, 'lost_races', 1)
  call('HSET', record_of(item.key), 'lost_on', cause)
  local losses = call('HINCRBY', record_of(item.key), 'losses', 1)
  requeue(item.key, losses >= LOSSES_BEFORE_TURN and TURNS or PENDING)
  return 'lost'
end

-- Those that room was kept from are woken when the claim ends, which it may have done already.
local function note_reservations()
  for _, key in ipairs(args.reserved) do
    if call('ZSCORE', CLAIM_ENDS, key) then
      call('HSET', record_of(key), 'reserved', 1)
    else
      note_change(true)
    end
  end
  for _, key in ipairs(args.hopeless) do end_claim(key, call('HGET', record_of(key), 'rank') or '') end
end

local outcomes = {}
for _, item in ipairs(args.items) do append(outcomes, commit(item)) end
save_members()
if args.last then
  note_reservations()
  close_wave(id)
else
  renew(id, args.lease)
  if wave.lost then call('HSET', wave_of(id), 'lost', 1) end
end
return outcomes
