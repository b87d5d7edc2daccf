-- How holds end without a watcher's help: with their binding, with their member, or with time.
-- uses: members/arrivals, members/pools

-- Karmada takes a summary every 10 s and writes it if it differs, so by now none is on its way.
local UNCHANGED_SECONDS = 20
local RECHECK_SECONDS = 10

local function release_holds(key, held_in, kept)
  for _, name in ipairs(held_in) do
    if not (kept and kept[name]) then release_hold(member_of(name), key) end
  end
end

local function oldest(times, up_to, most)
  return call('ZRANGEBYSCORE', times, '-inf', up_to, 'LIMIT', 0, most)
end

local function has_pending_pods(member, hold)
  local owner = get_fact(member, 'owner/' .. hold.owner)
  return owner and cjson.decode(owner).pending > 0, owner
end

local function settle_shown(member, meta, most)
  local due
  if goes_by_summary(meta) then
    due = oldest(member.shown_times, now - UNCHANGED_SECONDS, most)
    for _, key in ipairs(due) do
      local made = tonumber(call('ZSCORE', member.hold_times, key)) or 0
      if made <= (tonumber(meta.summarised) or 0) then
        settle_on_summary(member, key, decode_list(meta.unbound))
      else
        call('ZADD', member.shown_times, now - CROSSING_SECONDS, key)
      end
    end
  else
    -- This is for pods that a report cannot match to their hold.
    local lag = meta.source == 'watch' and CROSSING_SECONDS or 0
    due = oldest(member.shown_times, meta.reported - lag, most)
    for _, key in ipairs(due) do
      local hold, _, bound = get_hold(member, key), shown_pods(member, key)
      if hold and bound >= target_of(hold) and not has_pending_pods(member, hold) then
        release_hold(member, key)
      end
      forget_shown(member, key)
    end
  end
  return #due
end

-- A hold expires once it is old, the member has reported since, and none of its pods is Pending.
local function expire(member, meta, most)
  local by_summary, old_enough = goes_by_summary(meta), now - args.hold_seconds
  local heard = tonumber(by_summary and meta.summarised or meta.reported) or 0
  local due = oldest(member.hold_times, math.min(old_enough, heard), most)
  for _, key in ipairs(due) do
    local hold = get_hold(member, key)
    local pending, owner = false, false
    if hold and by_summary then
      local existing, bound = shown_pods(member, key)
      pending = existing > bound and pods_in(decode_list(meta.unbound), hold.parts[1][2]) > 0
    elseif hold then
      pending, owner = has_pending_pods(member, hold)
    end
    if pending then
      give_up_on_pools(member, key, hold)
      call('ZADD', member.hold_times, old_enough + math.min(RECHECK_SECONDS, args.hold_seconds), key)
    elseif not release_hold(member, key) then
      call('ZREM', member.hold_times, key)
    elseif owner then
      call('HDEL', member.meta, 'unseen')
    elseif meta.source == 'watch' and not by_summary then
      call('HINCRBY', member.meta, 'unseen', 1)
    end
  end
  return #due
end

local function drop_member(name)
  take_summary(name, {})
  call('ZADD', prefix .. 'leaving', now, name)
end

-- A snapshot cannot send itself again, so it stays. A watcher's facts go once it has gone quiet.
local function sweep_deleted_members()
  for _, name in ipairs(oldest(prefix .. 'leaving', now - args.stale_seconds, 10)) do
    local member = member_of(name)
    local meta = read(member.meta, 'source', 'reported')
    call('ZREM', prefix .. 'leaving', name)
    if meta.source ~= 'snapshot' and call('SISMEMBER', prefix .. 'removed', name) == 1 then
      if goes_by_summary(meta) then
        erase_member(member)
      else
        call('ZADD', prefix .. 'leaving', meta.reported, name)
      end
    end
  end
end

-- Once a second, or at every call while there is more to do than one call may.
local function tend_holds()
  if now - counter('tended_at') < 1 then return end
  sweep_deleted_members()
  local names, left = to_set(call('SMEMBERS', prefix .. 'members')), 2 * HOLDS_AT_ONCE
  for _, name in ipairs(call('HKEYS', prefix .. 'clusters')) do names[name] = true end
  for name in pairs(names) do
    local member = member_of(name)
    local meta = read(member.meta, 'source', 'reported', 'summarised', 'unbound')
    tend_pools(member)
    left = left - settle_shown(member, meta, left)
    if left > 0 then left = left - expire(member, meta, left) end
    if left == 0 then return end
  end
  call('HSET', STATE, 'tended_at', now)
end
