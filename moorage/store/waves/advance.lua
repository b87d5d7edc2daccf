-- Ends waves that are overdue, wakes waiting bindings and opens waves.
-- Returns the waves to prepare, the waves to decide, and the waves that were abandoned.
-- uses: bindings/queues, waves/phases

local SWEEP_SECONDS, BACKGROUND_TURN_SECONDS, MAX_PASSENGERS = 0.2, 0.5, 16
local opened, summoned, abandoned = {}, {}, {}

-- Tasks run in the order sent, so a wave is only queueing while an earlier one makes progress.
local function is_queueing(id)
  local queued = tonumber(call('HGET', wave_of(id), 'queued'))
  for _, other in ipairs(call('ZRANGE', WAVES, 0, -1)) do
    local wave = read(wave_of(other), 'queued', 'progress')
    if other ~= id and tonumber(wave.queued) <= queued and
        now - (wave.progress or 0) < args.deadline then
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
    else
      abandon(id)
      append(abandoned, id)
    end
  end
  for _, id in ipairs(call('ZRANGEBYSCORE', WAVES, '+inf', '+inf')) do
    if summon(id) then append(summoned, id) end
  end
end

local function top_score(queue)
  return tonumber(call('ZRANGE', queue, 0, 0, 'WITHSCORES')[2]) or math.huge
end

local function above(score) return score == math.huge and '+inf' or '(' .. score end

-- While earlier woken bindings still queue, only the more urgent join them: otherwise the head
-- of a long queue would be tried over and over, and its tail never.
local function wake_waiting()
  local freed = counter('freed')
  if freed == counter('swept') or now - counter('swept_at') < SWEEP_SECONDS then return end
  local top = top_score(WOKEN)
  if top == math.huge then
    if call('EXISTS', WAITING) == 1 then call('RENAME', WAITING, WOKEN) end
  else
    local urgent = call('ZRANGEBYSCORE', WAITING, '-inf', above(top), 'WITHSCORES')
    for index = 1, #urgent, 2 do call('ZADD', WOKEN, urgent[index + 1], urgent[index]) end
    call('ZREMRANGEBYSCORE', WAITING, '-inf', above(top))
  end
  call('HSET', STATE, 'swept_at', now)
  if call('EXISTS', WAITING) == 0 then call('HSET', STATE, 'swept', freed) end
end

local function first_of(queue, most, bound)
  return call('ZRANGEBYSCORE', queue, '-inf', bound or '+inf', 'LIMIT', 0, most)
end

local function first_suspects()
  local ranks, most = {}, args.wave_size
  for _, rank in ipairs(first_of(SUSPECTS, args.wave_size)) do
    most = math.min(most, tonumber(call('HGET', record_of(key_of(rank)), 'limit')) or most)
    if #ranks >= most then break end
    append(ranks, rank)
  end
  return ranks
end

-- The score of the least urgent binding that a wave of new arrivals would take.
local function reach()
  local last = math.min(call('ZCARD', PENDING), args.wave_size) - 1
  return tonumber(call('ZRANGE', PENDING, last, last, 'WITHSCORES')[2]) or math.huge
end

-- Chooses the next wave's kind and bindings, given the kinds of the open ones.
local function choose(open)
  if open.turn then return end
  -- Those that keep losing races get a wave with no other beside it.
  if call('EXISTS', TURNS) == 1 then
    if next(open) then return end
    return 'turn', first_of(TURNS, args.wave_size)
  end
  local pending, woken, half = top_score(PENDING), top_score(WOKEN), math.ceil(args.wave_size / 2)
  -- A trickle of urgent arrivals must not hold back those that rank with the other arrivals.
  local lowest, suspects = reach(), top_score(SUSPECTS)
  if suspects < math.huge and suspects <= (open.suspect and pending or lowest) then
    return 'suspect', first_suspects()
  end
  local its_turn = pending == math.huge or (pending <= woken and woken <= lowest and
    now - counter('background_at') > BACKGROUND_TURN_SECONDS)
  if woken < math.huge and its_turn and not open.background then
    return 'background', first_of(WOKEN, half)
  end
  if pending == math.huge then return end
  local ranks = first_of(WOKEN, half, above(pending))
  for _, rank in ipairs(first_of(PENDING, args.wave_size - #ranks)) do append(ranks, rank) end
  return 'new', ranks
end

local function open_wave(kind, ranks, lane)
  local id = string.format('%.0f', math.max(counter('wave') + 1, math.floor(now * 1000)))
  local keys, leased, top, bottom = {}, {}, math.huge, -math.huge
  for _, rank in ipairs(ranks) do
    local key = key_of(rank)
    local binding = read(record_of(key), 'score', 'wave')
    if binding.score and not binding.wave then
      call('HSET', record_of(key), 'wave', id)
      append(keys, key)
      leased[key] = true
      top, bottom = math.min(top, binding.score), math.max(bottom, binding.score)
    end
  end
  for _, queue in ipairs(QUEUES) do call_each('ZREM', queue, ranks) end
  if #keys == 0 then return end
  call_each('ZREM', RETRIES, keys)

  -- Waiting bindings that outrank part of this wave ride along, to keep freed room from it.
  local passengers = {}
  for _, rank in ipairs(first_of(CLAIMS, MAX_PASSENGERS, above(bottom))) do
    local key = key_of(rank)
    local suspected = call('HEXISTS', record_of(key), 'limit') == 1
    if not (leased[key] or suspected) then append(passengers, key) end
  end
  call('HSET', STATE, 'wave', id)
  call('HSET', wave_of(id), 'kind', kind, 'lane', lane, 'top', top, 'bottom', bottom,
    'bindings', encode_list(keys), 'passengers', encode_list(passengers),
    'freed', counter('freed'), 'changes', counter('changes'))
  await_task(id, 'opening', args.lease)
  return id
end

-- One open wave for each pool process of the live workers.
local function open_waves()
  local slots = 0
  for _, name in ipairs(call('ZRANGEBYSCORE', prefix .. 'workers', now, '+inf')) do
    slots = slots + (call('HGET', prefix .. 'pools', name) or 0)
  end
  local kinds, lanes, open = {}, {}, call('ZRANGE', WAVES, 0, -1)
  for _, id in ipairs(open) do
    local wave = read(wave_of(id), 'kind', 'lane')
    kinds[wave.kind], lanes[tonumber(wave.lane)] = true, true
  end
  if kinds.background then call('HSET', STATE, 'background_at', now) end
  for _ = #open + 1, slots do
    local kind, ranks = choose(kinds)
    if not kind then return end
    -- Lane 0 leans towards no nodes, as `plan` does, and so is for a wave that runs alone.
    local lane = (next(lanes) or call('ZCARD', PENDING) > #ranks) and 1 or 0
    while lanes[lane] do lane = lane + 1 end
    local id = open_wave(kind, ranks, lane)
    if id then
      kinds[kind], lanes[lane] = true, true
      append(opened, id)
    end
  end
end

end_overdue_waves()
wake_waiting()
open_waves()
return {opened, summoned, abandoned}
