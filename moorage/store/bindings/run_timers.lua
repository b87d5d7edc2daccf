-- A worker's heartbeat, and whatever has come due: retries, kept room and holds.
-- uses: bindings/states, members/holds

local BATCH, RECHECK_SECONDS = 1000, 10
local WORKERS, POOLS = prefix .. 'workers', prefix .. 'pools'

local function due(set, time) return call('ZRANGEBYSCORE', set, '-inf', time, 'LIMIT', 0, BATCH) end

local function beat()
  call('ZADD', WORKERS, now + args.worker_seconds, args.worker)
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

stamp_format()
beat()
retry()
for _, key in ipairs(due(KEEPING_ENDS, now)) do stop_keeping(binding_of(key)) end
save_bindings()
tend_holds()
save_members()
