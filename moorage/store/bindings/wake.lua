-- Carries out wake-ups, a bounded step at a time. Each step returns whether more is left.
-- uses: bindings/states

local STEP, SWEEP_SECONDS = 1000, 0.2
local SWEEP = prefix .. 'sweep'

-- Also returns whether some of what is left is new work, which must be queued whole to be in order.
local function fan_out()
  local budget, urgent = STEP, false
  for _, set in ipairs(call('HRANDFIELD', FANOUTS, 100)) do
    local fanout = cjson.decode(call('HGET', FANOUTS, set))
    if budget > 0 then
      local page = call('SSCAN', set, fanout.cursor, 'COUNT', budget)
      for _, key in ipairs(page[2]) do wake(key, fanout.queue) end
      budget, fanout.cursor = budget - #page[2], page[1]
      fanout.done = page[1] == '0' and not fanout.again
      fanout.again = page[1] ~= '0' and fanout.again
    end
    if fanout.done then call('HDEL', FANOUTS, set) else call('HSET', FANOUTS, set, cjson.encode(fanout)) end
    urgent = urgent or (not fanout.done and fanout.queue == PENDING)
  end
  save_bindings()
  return call('EXISTS', FANOUTS) == 1, urgent
end

local last_signals = {}

-- When any of these topics was last signalled. Earlier releases stored none, and mean any room.
local function last_signal(wants)
  wants = wants or '["room"]'
  if not last_signals[wants] then
    local last = 0
    for _, change in ipairs(call('HMGET', SIGNALS, 'all', unpack(cjson.decode(wants)))) do
      last = math.max(last, change or 0)
    end
    last_signals[wants] = last
  end
  return last_signals[wants]
end

-- Of the waiting bindings in these places, wakes those that have not seen a signal for them.
local function wake_signalled(first, last)
  local entries = last >= first and call('ZRANGE', WAITING, first, last, 'WITHSCORES') or {}
  for index = 1, #entries, 2 do
    local rank = entries[index]
    local wants, seen = unpack(call('HMGET', record_of(key_of(rank)), 'wants', 'seen'))
    if last_signal(wants) > (tonumber(seen) or -1) then
      later('ZREM', WAITING, rank)
      queue_up({rank = rank, score = entries[index + 1]}, WOKEN)
    end
  end
  save_bindings()
  return entries[#entries - 1], entries[#entries]
end

-- How many waiting bindings come up to and with this one, which may have left meanwhile.
local function place_after(rank, score)
  local mark = rank .. '\0'
  call('ZADD', WAITING, score, mark)
  local place = call('ZRANK', WAITING, mark)
  call('ZREM', WAITING, mark)
  return place
end

-- While earlier woken bindings still queue, only the more urgent join them: otherwise the head
-- of a long queue would be tried over and over, and its tail never.
local function start_sweep()
  local latest = tonumber(call('HGET', SIGNALS, 'latest')) or 0
  if latest <= counter('checked') or now - counter('swept_at') < SWEEP_SECONDS then return end
  local top = top_score(WOKEN)
  call('HSET', STATE, 'swept_at', now)
  if top == math.huge then call('HSET', STATE, 'checked', latest) end
  return above(top)
end

local function sweep()
  -- Watchers of earlier releases say only that room was freed, and not where.
  if counter('freed') ~= counter('swept') then
    call('HSET', STATE, 'swept', counter('freed'))
    signal('all')
  end
  local begun = read(SWEEP, 'bound', 'rank', 'score')
  local bound = begun.bound or start_sweep()
  if not bound then return false end
  local first = begun.rank and place_after(begun.rank, begun.score) or 0
  local stop = call('ZCOUNT', WAITING, '-inf', bound)
  local rank, score = wake_signalled(first, math.min(first + STEP, stop) - 1)
  if first + STEP >= stop then return call('DEL', SWEEP) and false end
  call('HSET', SWEEP, 'bound', bound, 'rank', rank, 'score', score)
  return true
end
