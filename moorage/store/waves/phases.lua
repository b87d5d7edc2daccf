-- A wave's life: opening, estimating, ready, summoned, deciding.
-- `waves` holds the time by which each must next show progress.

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

-- A wave with all its answers decides only after the earlier waves that outrank part of it.
local function summon(id)
  local bottom = tonumber(call('HGET', wave_of(id), 'bottom'))
  for _, other in ipairs(call('ZRANGE', WAVES, 0, -1)) do
    if tonumber(other) < tonumber(id) and tonumber(call('HGET', wave_of(other), 'top')) < bottom then
      call('HSET', wave_of(id), 'phase', 'ready')
      call('ZADD', WAVES, '+inf', id)
      return false
    end
  end
  await_task(id, 'summoned', args.lease)
  return true
end

-- The binding goes on in a smaller wave, so that one which crashes its worker ends up alone.
local function suspect(key, wave_size)
  local record = record_of(key)
  call('HDEL', record, 'wave')
  call('HSET', record, 'limit', math.ceil(wave_size / 8))
  if wave_size == 1 and call('HINCRBY', record, 'crashes', 1) >= 2 then
    call('HSET', record, 'crashed', 1)
  end
  enqueue(key, SUSPECTS)
end

local function abandon(id)
  local keys = decode_list(call('HGET', wave_of(id), 'bindings'))
  for _, key in ipairs(keys) do
    if call('HGET', record_of(key), 'wave') == id then suspect(key, #keys) end
  end
  close_wave(id)
end
