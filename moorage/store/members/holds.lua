-- How holds end without a watcher's help: with their binding, by their status, or with time.
--
-- A summary does not say whose pods it counts. So a hold on one shrinks once the binding's status
-- has shown the pods, and the member's figures are known to be newer than that status.
-- uses: members/facts, members/pools

-- Figures that arrive this soon after a status may have been taken before it.
local CROSSING_SECONDS = 2
-- Karmada takes a summary every 10 s and writes it if it differs, so by now none is on its way.
local UNCHANGED_SECONDS = 20
local RECHECK_SECONDS, HOLDS_AT_ONCE = 10, 200

local function release_holds(key, held_in, kept)
  for _, name in ipairs(held_in) do
    if not (kept and kept[name]) then release_hold(member_of(name), key) end
  end
end

local function note_shown(member, key, existing, bound)
  local counts = string.format('%.0f %.0f', existing, bound)
  if call('HGET', member.shown, key) == counts then return end
  if existing == 0 then return forget_shown(member, key) end
  call('HSET', member.shown, key, counts)
  call('ZADD', member.shown_times, now, key)
end

-- `status` is from `status_of`. What a cluster has said before says nothing of a newer decision.
local function take_status(key, status)
  local record = prefix .. 'binding:' .. key
  local binding = read(record, 'statuses', 'healthy', 'held_in')
  local before, healthy = decode_list(binding.statuses), to_set(decode_list(binding.healthy))
  if not (next(status) or next(before)) then return end
  local held_in, digests, names = to_set(decode_list(binding.held_in)), {}, {}
  for name, entry in pairs(status) do
    digests[name] = entry.digest
    if entry.digest ~= before[name] then
      -- Without counts, only turning healthy says anything.
      local news = entry.counted or not healthy[name]
      if news and held_in[name] and get_fact(member_of(name), HOLD .. key) then
        note_shown(member_of(name), key, unpack(entry.pods))
      end
      healthy[name] = entry.healthy or nil
    end
  end
  for name in pairs(healthy) do
    if status[name] or not before[name] then append(names, name) end
  end
  call('HSET', record, 'statuses', cjson.encode(digests), 'healthy', encode_list(names))
end

-- As `cjson.encode`, which would round amounts to fourteen digits.
local function encode_exactly(value)
  if type(value) == 'number' then return string.format('%.0f', value) end
  if type(value) ~= 'table' then return cjson.encode(value) end
  local items = {}
  for index, item in ipairs(value) do items[index] = encode_exactly(item) end
  if #items > 0 then return '[' .. table.concat(items, ',') .. ']' end
  for name, item in pairs(value) do append(items, cjson.encode(name) .. ':' .. encode_exactly(item)) end
  return '{' .. table.concat(items, ',') .. '}'
end

-- How many pods of this size the amounts could be. Not every producer counts pod slots.
local function pods_in(amounts, size)
  local pods = math.huge
  for resource, each in pairs(size) do
    if resource ~= 'pods' then pods = math.min(pods, math.floor((amounts[resource] or 0) / each)) end
  end
  return math.max(pods == math.huge and (amounts.pods or 0) or pods, 0)
end

local function shown_pods(member, key)
  local existing, bound = (call('HGET', member.shown, key) or '0 0'):match('(%d+) (%d+)')
  return tonumber(existing), tonumber(bound)
end

local function target_of(hold)
  local pods = 0
  for _, part in ipairs(hold.parts) do pods = pods + part[3] end
  return pods
end

local function shrink(member, key, hold, pods)
  if pods == 0 then return release_hold(member, key) end
  local smaller = get_hold(member, key)
  local part = smaller.parts[1]
  part[4][SUMMARY], part[5] = pods, math.min(part[5], pods)
  for resource, each in pairs(part[2]) do smaller.debits[SUMMARY][resource] = each * pods end
  swap_hold(member, key, hold, smaller, encode_exactly(smaller))
  member.freed = true
end

-- Lets go of the shown pods that the summary counts. `unbound` is what grades leave out.
-- With `fall`, only of as many as the summary has just lost room for.
local function settle_on_summary(member, key, unbound, fall)
  local hold = get_hold(member, key)
  if not hold then return forget_shown(member, key) end
  local existing, bound = shown_pods(member, key)
  local target, part, waiting = target_of(hold), hold.parts[1], 0
  for _, each in ipairs(hold.parts) do waiting = math.max(waiting, pods_in(unbound, each[2])) end
  local missing = math.max(target - math.max(bound, existing - waiting), 0)
  -- A status does not say which part, or which node, its pods are of.
  local held = #hold.parts == 1 and not hold.replacing and next(part[4], next(part[4])) == nil and
    part[4][SUMMARY]
  if fall then
    if not held then return end
    local gone = math.max(math.min(held - missing, pods_in(fall, part[2])), 0)
    for resource, each in pairs(part[2]) do fall[resource] = (fall[resource] or 0) - gone * each end
    missing = held - gone
  end
  if missing == 0 or (held and missing < held) then shrink(member, key, hold, missing) end
  if missing <= math.max(target - existing, 0) then return forget_shown(member, key) end
  if not fall then call('ZADD', member.shown_times, now - CROSSING_SECONDS, key) end
end

local function oldest(times, up_to, most)
  return call('ZRANGEBYSCORE', times, '-inf', up_to, 'LIMIT', 0, most or HOLDS_AT_ONCE)
end

-- Where nodes are known they decide, unless their watcher has gone quiet.
local function goes_by_summary(meta) return not meta.source or is_stale(meta) end

local function fall_of(old, new)
  local fall = {}
  for resource, amount in pairs(old.spare) do fall[resource] = amount - (new.spare[resource] or 0) end
  return fall
end

local function settle_on_new_summary(member, fall, unbound)
  local due = call('ZRANGE', member.shown_times, 0, HOLDS_AT_ONCE - 1, 'WITHSCORES')
  for index = 1, #due, 2 do
    local key, crossing = due[index], now - due[index + 1] < CROSSING_SECONDS
    local old = not crossing and get_hold(member, key)
    settle_on_summary(member, key, unbound, crossing and fall)
    -- The part of the fall that these pods explain is no sign of any others.
    local new = old and get_hold(member, key)
    for resource, amount in pairs(old and old.debits[SUMMARY] or {}) do
      fall[resource] = (fall[resource] or 0) - amount + (new and new.debits[SUMMARY][resource] or 0)
    end
  end
end

local function has_risen(old, new)
  for _, figure in ipairs({'free', 'spare'}) do
    for resource, amount in pairs(new[figure]) do
      if amount > (old[figure][resource] or 0) then return true end
    end
  end
  -- The same room in fewer, larger nodes takes larger pods.
  local larger = 0
  for grade = #new.grades, 1, -1 do
    larger = larger + new.grades[grade][2] - (old.grades[grade] and old.grades[grade][2] or 0)
    if larger > 0 then return true end
  end
  return #new.grades ~= #old.grades
end

-- The facts of `cluster_facts.settings_facts`.
local function take_settings(member, settings)
  for _, key in ipairs({'plugins', 'pools', 'packing'}) do
    if get_fact(member, key) ~= (settings[key] or false) then
      set_fact(member, key, settings[key] or false)
      member.freed = true
    end
  end
end

-- `summary` is from `summary_of`.
local function take_summary(name, summary)
  local member, text = member_of(name), summary.text or false
  take_settings(member, summary.settings or NOTHING)
  local meta = read(member.meta, 'source', 'reported', 'ready', 'unbound')
  local decides, before = goes_by_summary(meta), get_fact(member, SUMMARY)
  local old, new = before and cjson.decode(before), text and cjson.decode(text)
  local ready, unbound = summary.ready and '1' or '0', summary.unbound or '{}'
  if before ~= text then
    set_fact(member, SUMMARY, text)
    if decides and new and (not old or has_risen(old, new)) then member.freed = true end
  end
  if decides and meta.source and summary.ready and meta.ready ~= '1' then member.freed = true end
  if text or meta.ready then call('HSET', member.meta, 'ready', ready, 'unbound', unbound) end
  -- An unreachable cluster goes on showing its last figures.
  if not text or summary.ready == false then return end
  call('HSET', member.meta, 'summarised', now)
  if not meta.source then call('HSET', member.meta, 'reported', now) end
  if decides and (before ~= text or unbound ~= meta.unbound) then
    settle_on_new_summary(member, old and fall_of(old, new) or {}, cjson.decode(unbound))
  end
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
        call('ZADD', member.shown_times, now - UNCHANGED_SECONDS + 1, key)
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
  if now - counter('expired_at') < 1 then return end
  sweep_deleted_members()
  local names, left = to_set(call('SMEMBERS', prefix .. 'members')), 5 * HOLDS_AT_ONCE
  for _, name in ipairs(call('HKEYS', prefix .. 'clusters')) do names[name] = true end
  for name in pairs(names) do
    local member = member_of(name)
    local meta = read(member.meta, 'source', 'reported', 'summarised', 'unbound')
    tend_pools(member)
    left = left - settle_shown(member, meta, left)
    if left > 0 then left = left - expire(member, meta, left) end
    if left == 0 then return end
  end
  call('HSET', STATE, 'expired_at', now)
end
