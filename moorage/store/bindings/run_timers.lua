-- A worker's heartbeat, and whatever has come due: retries, kept room and holds.
-- uses: bindings/states, members/facts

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

-- A hold expires once it is old, the member has reported since, and none of its pods is Pending.
local function expire_holds(name)
  local member, times = member_of(name), prefix .. 'hold-times:' .. name
  local meta = read(member.meta, 'reported', 'source')
  local old_enough = now - args.hold_seconds
  for _, key in ipairs(due(times, math.min(old_enough, tonumber(meta.reported) or 0))) do
    local hold = get_hold(member, key)
    local owner = hold and get_fact(member, 'owner/' .. hold.owner)
    if owner and cjson.decode(owner).pending > 0 then
      call('ZADD', times, old_enough + math.min(RECHECK_SECONDS, args.hold_seconds), key)
    else
      release_hold(member, key)
      if meta.source == 'watch' and not owner then call('HINCRBY', member.meta, 'unseen', 1) end
      if owner then call('HDEL', member.meta, 'unseen') end
    end
  end
end

stamp_format()
beat()
retry()
for _, key in ipairs(due(KEEPING_ENDS, now)) do stop_keeping(binding_of(key)) end
save_bindings()
if now - counter('expired_at') >= 1 then
  call('HSET', STATE, 'expired_at', now)
  local names = to_set(call('SMEMBERS', prefix .. 'members'))
  for _, name in ipairs(call('HKEYS', prefix .. 'clusters')) do names[name] = true end
  for name in pairs(names) do expire_holds(name) end
  save_members()
end
