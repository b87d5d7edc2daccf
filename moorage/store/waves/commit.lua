-- Commits part of a wave, all or nothing for each binding: its decision, holds, result and retry.
-- Returns a word for each: published, kept (nothing to publish), superseded, lost or requeued.
-- Then, as JSON, the new mark of each member that it wrote to and nobody else had since it was read.
-- uses: bindings/states, bindings/budgets, members/room, waves/phases

local wave = read(wave_of(args.wave), 'phase', 'changes', 'fleet', 'lost')
if wave.phase ~= 'deciding' then return {{}, '{}'} end
wave.id = args.wave

local MOVES, MINUTE = prefix .. 'moves', 60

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

-- Reads the holds that an item changes, and says what stands in its way, if anything.
local function check(item, binding)
  binding.held_in = to_set(decode_list(binding.held_in))
  for _, swap in ipairs(item.holds or NOTHING) do
    local name = swap.member
    swap.member, swap.text = member_of(name), swap.new and blob(swap.text)
    swap.old = binding.held_in[name] and get_hold(swap.member, item.key)
    local cause = item.must_fit and swap.new and obstacle(swap)
    if cause then return cause end
  end
  return item.spends and budget_in_the_way(item.key, item.more_use) or group_in_the_way(item)
end

local function write(item, binding)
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
  if item.more_use then add_use(item.key, item.more_use, 1) end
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

local words = {}
for index, item in ipairs(args.items) do
  local word = commit(item)
  words[index] = word
  if word == 'lost' or ((item.holds or item.spends) and word ~= 'published' and word ~= 'kept') then wave.lost = true end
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
  for _, key in ipairs(args.put_off) do
    local binding = leased(key, wave)
    if binding then send_back(binding, WOKEN) end
  end
  note_keeping(args.reserved, args.hopeless)
  close_wave(wave.id)
else
  renew(wave.id, args.lease)
  if wave.lost then call('HSET', wave_of(wave.id), 'lost', 1) end
end
save_bindings()
return {words, cjson.encode(marks)}
