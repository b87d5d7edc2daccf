-- Ends waves that are overdue, wakes bindings and opens waves, a bounded amount of each.
-- Returns the waves to prepare, the waves to decide, and the waves that were abandoned.
-- uses: bindings/wake, waves/phases, waves/fair_share

local BACKGROUND_TURN_SECONDS, MAX_PASSENGERS, MOST_LEASED = 0.5, 16, 2000
local opened, summoned, abandoned = {}, {}, {}

-- Tasks run in the order sent, so a wave is only queueing while an earlier one makes progress.
local function is_queueing(id)
  local queued = tonumber(call('HGET', wave_of(id), 'queued'))
  for _, other in ipairs(call('ZRANGE', WAVES, 0, -1)) do
    local wave = read(wave_of(other), 'phase', 'queued', 'progress')
    -- One that has all its answers has no task ahead of this wave's.
    local silence = wave.phase == 'ready' and 1 or args.deadline
    if other ~= id and tonumber(wave.queued) <= queued and now - (wave.progress or 0) < silence then
      return true
    end
  end
end

local function end_overdue_waves()
  for _, id in ipairs(call('ZRANGEBYSCORE', WAVES, '-inf', now)) do
    local phase = call('HGET', wave_of(id), 'phase')
    if phase ~= 'deciding' and is_queueing(id) then
      call('ZADD', WAVES, now + 1, id)
    elseif phase == 'estimating' then
      call('ZADD', WAVES, '+inf', id)
    elseif #abandoned == 0 then
      abandon(id)
      append(abandoned, id)
    end
  end
  for _, id in ipairs(call('ZRANGEBYSCORE', WAVES, '+inf', '+inf')) do
    if summon(id) then append(summoned, id) end
  end
end

local function first_of(queue, most, bound)
  return call('ZRANGEBYSCORE', queue, '-inf', bound or '+inf', 'LIMIT', 0, most)
end

-- The first one's limit is the wave's size. Equals in priority go past one with a smaller limit,
-- or each that must be alone would cut their wave in two.
local function first_suspects()
  local ranks, most, passed = {}, nil, math.huge
  for _, rank in ipairs(first_of(SUSPECTS, args.wave_size)) do
    local limit = tonumber(call('HGET', record_of(key_of(rank)), 'limit')) or args.wave_size
    local score = tonumber(call('ZSCORE', SUSPECTS, rank))
    most = most or limit
    if #ranks >= most or score > passed then break end
    if limit >= most then append(ranks, rank) else passed = score end
  end
  return ranks
end

-- The score of the least urgent binding that a wave of new arrivals would take.
local function reach()
  local last = math.min(call('ZCARD', PENDING), args.wave_size) - 1
  return tonumber(call('ZRANGE', PENDING, last, last, 'WITHSCORES')[2]) or math.huge
end

-- Chooses the next wave's kind and bindings, given the kinds of the open ones. With
-- `suspects_turn`, those of a lost wave go first: they were at the head of the queue once already.
local function choose(open, suspects_turn)
  -- Waves that decided side by side would each hand out room by shares that the other is changing.
  if open.turn or (next(open) and (open.shared or is_shared())) then return end
  -- Those that keep losing races get a wave with no other beside it.
  if call('EXISTS', TURNS) == 1 then
    if next(open) then return end
    return 'turn', first_of(TURNS, args.wave_size)
  end
  local pending, woken, half = top_score(PENDING), top_score(WOKEN), math.ceil(args.wave_size / 2)
  -- A trickle of urgent arrivals must not hold back those that rank with the other arrivals.
  local lowest, suspects = reach(), top_score(SUSPECTS)
  if suspects < math.huge and (suspects_turn or suspects <= (open.suspect and pending or lowest)) then
    return 'suspect', first_suspects()
  end
  local its_turn = pending == math.huge or (pending <= woken and woken <= lowest and
    now - counter('background_at') > BACKGROUND_TURN_SECONDS)
  if woken < math.huge and its_turn and not open.background then
    -- The head of the queue gets first call on freed room, however long a tail is being retried.
    wake_signalled(0, math.floor(half / 4) - 1)
    return 'background', first_of(WOKEN, half)
  end
  if pending == math.huge then return end
  local ranks = first_of(WOKEN, half, above(pending))
  for _, rank in ipairs(first_of(PENDING, args.wave_size - #ranks)) do append(ranks, rank) end
  return 'new', ranks
end

local function open_wave(kind, ranks, lane, shared)
  local id = string.format('%.0f', math.max(counter('wave') + 1, math.floor(now * 1000)))
  if shared then ranks = with_heads(ranks, id) end
  local keys, top, bottom = lease(ranks, id)
  if #keys == 0 then return end

  -- Waiting bindings that may be ahead of part of this wave ride along, to keep freed room from it.
  local passengers, keepers = {}, first_of(KEEPERS, MAX_PASSENGERS * (FAIR_SHARE and 4 or 1), bottom)
  for _, rank in ipairs(first_of(KEEPING, MAX_PASSENGERS, above(bottom))) do append(keepers, rank) end
  for _, rank in ipairs(keepers) do
    local binding = binding_of(key_of(rank))
    if not (binding.wave == id or binding.limit) then append(passengers, binding.key) end
  end
  call('HSET', STATE, 'wave', id)
  call('HSET', wave_of(id), 'kind', kind, 'lane', lane, 'top', top, 'bottom', bottom,
    'bindings', encode_list(keys), 'passengers', encode_list(passengers),
    'shared', shared and 1 or 0, 'changes', counter('changes'),
    'freed', counter('freed')) -- for workers of earlier releases
  await_task(id, 'opening', args.lease)
  return id
end

-- One open wave for each pool process of the live workers. Returns whether it left some to open.
local function open_waves()
  local slots = 0
  for _, name in ipairs(call('ZRANGEBYSCORE', prefix .. 'workers', now, '+inf')) do
    slots = slots + (call('HGET', prefix .. 'pools', name) or 0)
  end
  local kinds, lanes, open = {}, {}, call('ZRANGE', WAVES, 0, -1)
  local for_suspects = math.floor(slots / 2)
  for _, id in ipairs(open) do
    local wave = read(wave_of(id), 'kind', 'lane', 'shared')
    if wave.kind == 'suspect' then for_suspects = for_suspects - 1 end
    kinds.shared = kinds.shared or wave.shared == '1' or nil
    kinds[wave.kind], lanes[tonumber(wave.lane)] = true, true
  end
  if kinds.background then call('HSET', STATE, 'background_at', now) end
  local budget = MOST_LEASED
  for _ = #open + 1, slots do
    if budget <= 0 then return true end
    local kind, ranks = choose(kinds, for_suspects > 0)
    if not kind then return end
    if kind == 'suspect' then for_suspects = for_suspects - 1 end
    -- Lane 0 leans towards no nodes, as `plan` does, and so is for a wave that runs alone.
    local lane = (next(lanes) or call('ZCARD', PENDING) > #ranks) and 1 or 0
    while lanes[lane] do lane = lane + 1 end
    budget = budget - #ranks
    local shared = (kind == 'new' or kind == 'background') and is_shared()
    local id = open_wave(kind, ranks, lane, shared)
    if id then
      kinds[kind], lanes[lane], kinds.shared = true, true, shared or nil
      append(opened, id)
    end
  end
end

end_overdue_waves()
local sweeping = sweep()
local fanning_out, urgent = fan_out()
local more_waves = not urgent and call('HEXISTS', STATE, 'paused') == 0 and open_waves()
-- Intake does not wait for events while there is more to do here.
local unfinished = sweeping or fanning_out or more_waves or #abandoned > 0
if unfinished then call('HSET', STATE, 'unfinished', 1) else call('HDEL', STATE, 'unfinished') end
return {opened, summoned, abandoned}
