-- Commits part of a wave, all or nothing for each binding: its decision, holds, result and retry.
-- Returns a word for each: published, kept (nothing to publish), superseded, lost or requeued.
-- Then, as JSON, the new mark of each member that it wrote to and nobody else had since it was read.
-- uses: bindings/states, bindings/budgets, members/arrivals, members/room, waves/phases

local wave = read(wave_of(args.wave), 'phase', 'changes', 'fleet', 'lost')
if wave.phase ~= 'deciding' then return {{}, '{}'} end
wave.id = args.wave

local PREEMPTIBLE, MOVES, MINUTE = prefix .. 'preemptible', prefix .. 'moves', 60

local function passes_limit_on_moves(item)
  if not (item.moves and args.moves_per_minute) then return false end
  call('ZREMRANGEBYSCORE', MOVES, '-inf', now - MINUTE)
  return call('ZCARD', MOVES) + item.moves > args.moves_per_minute
end

local function note_moves(item)
  for move = 1, args.moves_per_minute and item.moves or 0 do
    call('ZADD', MOVES, now, wave.id .. '/' .. move .. '/' .. item.key)
    call('EXPIRE', MOVES, MINUTE)
  end
end

local function read_holds(item, binding)
  binding.held_in = to_set(decode_list(binding.held_in))
  for _, swap in ipairs(item.holds or NOTHING) do
    local name = swap.member
    swap.member, swap.text = member_of(name), swap.new and blob(swap.text)
    swap.old = binding.held_in[name] and get_hold(swap.member, item.key)
  end
end

-- Each victim must be as the wave read it, so no two waves count on the same one.
local function victim_in_the_way(item)
  for _, victim in ipairs(item.victims or NOTHING) do
    local found = read(record_of(victim.key), 'wave', 'event', 'decided_in')
    -- With no generation to tell by, a parked event would give the victim its targets back.
    local undone = not victim.fields.preempted_at and call('HEXISTS', prefix .. 'parked', victim.key) == 1
    if undone or found.event ~= victim.event or (found.decided_in or '') ~= victim.decided_in then
      return 'the victim ' .. victim.key
    end
    victim.binding = leased(victim.key, {id = found.wave})
    read_holds(victim, victim.binding)
    for _, swap in ipairs(victim.holds or NOTHING) do
      item.credit[swap.member.name] = item.credit[swap.member.name] or {}
      add_released(item.credit[swap.member.name], swap)
    end
  end
end

local function room_in_the_way(item)
  for _, swap in ipairs(item.holds or NOTHING) do
    -- A wave that had not seen the old hold took its pods to be running.
    if swap.old and swap.saw and target_of(swap.old) > swap.saw then
      return 'its own hold in ' .. swap.member.name
    end
    local cause = item.must_fit and swap.new and obstacle(swap, item.credit and item.credit[swap.member.name])
    if cause then return cause end
  end
end

local function check(item, binding)
  read_holds(item, binding)
  return victim_in_the_way(item) or room_in_the_way(item) or group_in_the_way(item) or
    (item.spends and budget_in_the_way(item.key, item.more_use))
end

local function index_preemptible(item, binding)
  if not item.preemptible_at then
    return binding.targets and later('ZREM', PREEMPTIBLE, item.key)
  end
  -- One that was running already may be just what a waiting binding needs.
  local added = call('ZADD', PREEMPTIBLE, item.preemptible_at, item.key) == 1
  if added and (binding.targets or '[]') ~= '[]' then signal('all') end
end

local function write(item, binding)
  for _, victim in ipairs(item.victims or NOTHING) do
    write(victim, victim.binding)
    wake(victim.key, PENDING)
  end
  local fields = {}
  if item.holds then
    local held_in, names = binding.held_in, {}
    for _, swap in ipairs(item.holds) do
      take_room(item.key, swap)
      held_in[swap.member.name] = swap.new and true or nil
    end
    for name in pairs(held_in) do append(names, name) end
    append(fields, 'held_in', encode_list(names))
  end
  if item.use then
    add_use(item.key, item.more_use, 1)
    later('HSET', USES, item.key, blob(item.use))
  end
  index_preemptible(item, binding)
  note_moves(item)
  return settle(binding, item, wave, fields)
end

local function commit(item)
  local binding = leased(item.key, wave)
  if not binding then return 'superseded' end
  if item.suspect then
    suspect(item.key, args.size)
    return 'requeued'
  end
  -- It may have fallen short only of room that a decision took and then did not keep.
  if item.again or (item.waits and wave.lost) or passes_limit_on_moves(item) then
    send_back(binding)
    return 'requeued'
  end
  local cause = check(item, binding)
  if not cause then return write(item, binding) end
  call('HINCRBY', STATE, 'lost_races', 1)
  lose(binding, cause)
  return 'lost'
end

local function give_back(key, queue)
  local binding = leased(key, wave)
  if binding then send_back(binding, queue) end
end

read_accounts(args.items)
local words = {}
for index, item in ipairs(args.items) do
  local word = commit(item)
  words[index] = word
  if word ~= 'published' and word ~= 'kept' then
    wave.lost = wave.lost or word == 'lost' or item.holds or item.spends
    -- A victim from this very wave has no item of its own.
    for _, victim in ipairs(item.victims or NOTHING) do give_back(victim.key, PENDING) end
  end
end
local marks = {}
for name, member in pairs(touched) do
  local meta = next(member.writes) and meta_of(member)
  if meta and meta.born and tonumber(meta.offset) == args.offsets[name] then
    marks[name] = meta.born .. THIS_MARK
  end
end
save_members()
save_use()
if args.last then
  -- Woken bindings get one wave at a time, so costly ones leave the other processes free.
  for _, key in ipairs(args.put_off) do give_back(key, WOKEN) end
  note_keeping(args.reserved, args.hopeless)
  close_wave(wave.id)
else
  renew(wave.id, args.lease)
  if wave.lost then call('HSET', wave_of(wave.id), 'lost', 1) end
end
save_bindings()
return {words, cjson.encode(marks)}
