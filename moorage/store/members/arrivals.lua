-- Takes in bindings' statuses and clusters' summaries, and shrinks the holds on those summaries.
--
-- A summary does not say whose pods it counts. So a hold on one shrinks once the binding's status
-- has shown the pods, and the member's figures are known to be newer than that status.
-- uses: members/facts

-- Figures that arrive this soon after a status may have been taken before it.
local CROSSING_SECONDS = 2
local HOLDS_AT_ONCE = 200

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
  return #due / 2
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

-- `summary` is from `summary_of`. Returns how many holds it looked at.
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
  if not text or summary.ready == false then return 0 end
  call('HSET', member.meta, 'summarised', now)
  if not meta.source then call('HSET', member.meta, 'reported', now) end
  if not decides or (before == text and unbound == meta.unbound) then return 0 end
  return settle_on_new_summary(member, old and fall_of(old, new) or {}, cjson.decode(unbound))
end
