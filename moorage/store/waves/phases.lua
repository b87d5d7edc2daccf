-- A wave's life: opening, estimating, ready, summoned, deciding.
-- `waves` holds the time by which each must next show progress.
-- uses: bindings/states

local WAVES = prefix .. 'waves'

local function wave_of(id) return prefix .. 'wave:' .. id end

local function answers_of(id) return prefix .. 'answers:' .. id end

local function renew(id, seconds)
  call('ZADD', WAVES, now + seconds, id)
  call('HSET', wave_of(id), 'progress', now)
end

-- For the phases that begin with a message to the broker.
local function await_task(id, phase, seconds)
  call('HSET', wave_of(id), 'phase', phase, 'queued', now)
  call('ZADD', WAVES, now + seconds, id)
end

local function close_wave(id)
  call('ZREM', WAVES, id)
  call('DEL', wave_of(id), answers_of(id))
end

local function outranks(other, wave)
  local earlier = read(wave_of(other), 'top', 'queued', 'progress')
  -- Waiting out the lease of each lost wave in turn would have no bound.
  local given_up = now - (wave.ready or now) > args.lease and
    now - math.max(earlier.queued, earlier.progress or 0) > args.lease / 2
  return tonumber(earlier.top) < tonumber(wave.bottom) and not given_up
end

-- A wave with all its answers decides only after the earlier waves that outrank part of it.
local function summon(id)
  local wave = read(wave_of(id), 'bottom', 'ready')
  for _, other in ipairs(call('ZRANGE', WAVES, 0, -1)) do
    if tonumber(other) < tonumber(id) and outranks(other, wave) then
      call('HSET', wave_of(id), 'phase', 'ready', 'ready', wave.ready or now)
      call('ZADD', WAVES, '+inf', id)
      return false
    end
  end
  await_task(id, 'summoned', args.lease)
  return true
end

-- Closes a wave that has not committed, and does `send(key, size)` for each binding that it has.
local function disband(id, send)
  local keys = decode_list(call('HGET', wave_of(id), 'bindings'))
  for _, key in ipairs(keys) do
    if call('HGET', record_of(key), 'wave') == id then send(key, #keys) end
  end
  save_bindings()
  close_wave(id)
end

local function abandon(id) disband(id, suspect) end

-- Through no fault of theirs, its bindings go back to the queue.
local function recall(id) disband(id, function(key) send_back(binding_of(key)) end) end
