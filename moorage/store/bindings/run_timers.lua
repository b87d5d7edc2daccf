-- A worker's heartbeat, and whatever has come due: retries, delayed moves, kept room,
-- finished bindings and holds. Returns whether upgrade.lua has anything to do.
-- uses: bindings/states, members/holds

local BATCH, FINISHED_SECONDS = 400, 24 * 3600
local WORKERS, POOLS = prefix .. 'workers', prefix .. 'pools'

local function due(set, time) return call('ZRANGEBYSCORE', set, '-inf', time, 'LIMIT', 0, BATCH) end

local function beat()
  call('ZADD', WORKERS, now + args.worker_seconds, args.worker)
  if args.fair_share ~= FAIR_SHARE then
    if args.fair_share then call('HSET', STATE, 'fair_share', 1) else call('HDEL', STATE, 'fair_share') end
    -- Those that wait join their namespace's queue as they are woken.
    signal('all')
  end
  call('HSET', POOLS, args.worker, args.processes)
  for _, name in ipairs(due(WORKERS, now)) do
    call('ZREM', WORKERS, name)
    call('HDEL', POOLS, name)
  end
end

-- Where nothing has changed, a binding that lacked room still does: its retry only re-arms.
local function retry()
  local changes = counter('changes')
  for _, key in ipairs(due(RETRIES, now)) do
    local binding = read(record_of(key), 'reason', 'seen')
    if binding.reason == 'Unschedulable' and tonumber(binding.seen) == changes then
      local attempts = call('HINCRBY', record_of(key), 'attempts', 1)
      call('ZADD', RETRIES, now + args.delays[math.min(attempts, #args.delays)], key)
    else
      call('ZREM', RETRIES, key)
      wake(key, WOKEN)
    end
  end
end

local function expire_finished(key)
  local binding = binding_of(key, 'reason', 'event', 'answered', 'finished')
  -- An earlier release has deleted it, and may have stored another by its name.
  if not binding.finished then return call('ZREM', FINISHED, key) end
  if binding.event == binding.answered then forget(binding) end
end

stamp_format()
beat()
retry()
for _, key in ipairs(due(KEEPING_ENDS, now)) do stop_keeping(binding_of(key)) end
for _, key in ipairs(due(ALARMS, now)) do
  later('ZREM', ALARMS, key)
  wake(key, WOKEN)
end
for _, key in ipairs(due(FINISHED, now - FINISHED_SECONDS)) do expire_finished(key) end
tend_holds()
save_bindings()
save_members()
return call('HEXISTS', STATE, 'expired_at') + call('EXISTS', prefix .. 'upgrade')
