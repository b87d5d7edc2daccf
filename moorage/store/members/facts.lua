-- A member's facts and holds. Changes are gathered, and `save_members` writes each key once.
-- uses: bindings/queues

local HOLD, SUMMARY, NOTHING = 'hold/', 'summary', {}
local KEPT_TOMBSTONES, KEPT_MARKS = 2000, 4096
local THIS_MARK = moment:sub(-8)

local touched = {}

local function member_of(name)
  if not touched[name] then
    touched[name] = {
      name = name,
      facts = prefix .. 'facts:' .. name,
      meta = prefix .. 'member:' .. name,
      log = prefix .. 'log:' .. name,
      sums = prefix .. 'held:' .. name,
      hold_times = prefix .. 'hold-times:' .. name,
      shown = prefix .. 'shown:' .. name,
      shown_times = prefix .. 'shown-times:' .. name,
      writes = {}, free = {}, held = {}, debited = {}, new_holds = {},
    }
  end
  return touched[name]
end

-- As the script found it.
local function meta_of(member)
  member.found = member.found or read(member.meta, 'born', 'offset', 'holds_offset', 'watch_offset',
    'source')
  return member.found
end

-- Offsets are reused after a restart or failover that loses writes. So a ring has the time of
-- each recent write, and a cache whose last write is no longer there reloads.
local function mark_of(member, born, offset)
  local at = offset % KEPT_MARKS * 8
  return born and born .. call('GETRANGE', prefix .. 'marks:' .. member.name, at, at + 7) or ''
end

local function is_stale(meta)
  return meta.source == 'watch' and now - meta.reported > args.stale_seconds
end

local function get_fact(member, field)
  local written = member.writes[field]
  if written ~= nil then return written end
  return call('HGET', member.facts, field)
end

-- `false` removes the fact.
local function set_fact(member, field, value)
  member.writes[field], member.facts_changed = value, true
end

-- The sum of all holds on an account. MessagePack keeps large numbers exact.
local function parse_held(packed) return packed and cmsgpack.unpack(packed) or {holds = 0, amounts = {}} end

local function held_in(member, account)
  member.held[account] = member.held[account] or parse_held(call('HGET', member.sums, account))
  return member.held[account]
end

local function get_hold(member, key)
  local text = get_fact(member, HOLD .. key)
  return text and cjson.decode(text)
end

local function debit(member, hold, sign)
  for account, amounts in pairs(hold.debits) do
    local held = held_in(member, account)
    local sums = held.amounts
    held.holds, member.debited[account] = held.holds + sign, held
    for resource, amount in pairs(amounts) do
      sums[resource] = (sums[resource] or 0) + sign * amount
    end
  end
end

-- Replaces the hold `old` with `new`, whose JSON is `text`. Either may be false.
local function swap_hold(member, key, old, new, text)
  if old then debit(member, old, -1) end
  if new then debit(member, new, 1) end
  member.holds_changed = true
  member.watched_by_hold = member.watched_by_hold or (new and new.watches ~= nil)
  member.writes[HOLD .. key] = new and text or false
end

local function release_hold(member, key)
  local old = get_hold(member, key)
  if old then
    swap_hold(member, key, old, false)
    member.freed = true
  end
  return old
end

local function forget_shown(member, key)
  if call('HDEL', member.shown, key) == 1 then call('ZREM', member.shown_times, key) end
end

local function erase_member(member)
  for _, kind in ipairs({'facts', 'member', 'log', 'marks', 'gone', 'held', 'hold-times', 'shown',
    'shown-times'}) do
    -- UNLINK frees a large key in the background, where the Redis user may run it.
    local key = prefix .. kind .. ':' .. member.name
    if type(redis.pcall('UNLINK', key)) == 'table' then call('DEL', key) end
  end
  call('SREM', prefix .. 'members', member.name)
  call('SREM', prefix .. 'reported', member.name)
  touched[member.name] = nil
end

local function save_held(member)
  local set, removed = {}, {}
  for account, held in pairs(member.debited) do
    if held.holds > 0 then append(set, account, cmsgpack.pack(held)) else append(removed, account) end
  end
  call_each('HSET', member.sums, set)
  call_each('HDEL', member.sums, removed)
end

-- The log names each changed field once, at its latest offset. Only removed fields could grow
-- it without bound, so old ones are dropped, and a cache from before `floor` reloads.
local function drop_tombstones(member)
  local gone = prefix .. 'gone:' .. member.name
  local excess = call('ZCARD', gone) - KEPT_TOMBSTONES
  if excess < KEPT_TOMBSTONES then return end
  local oldest, fields = call('ZPOPMIN', gone, excess), {}
  for index = 1, #oldest, 2 do
    if call('HEXISTS', member.facts, oldest[index]) == 0 then append(fields, oldest[index]) end
  end
  call_each('ZREM', member.log, fields)
  call('HSET', member.meta, 'floor', oldest[#oldest])
end

local function remove_facts(member, fields, score)
  local gone, ended = {}, {}
  for _, field in ipairs(fields) do
    append(gone, score, field)
    if field:sub(1, #HOLD) == HOLD then append(ended, field:sub(#HOLD + 1)) end
  end
  call_each('HDEL', member.facts, fields)
  call_each('ZADD', prefix .. 'gone:' .. member.name, gone)
  call_each('ZREM', member.hold_times, ended)
  call_each('HDEL', member.shown, ended)
  call_each('ZREM', member.shown_times, ended)
  drop_tombstones(member)
end

local function save_member(member)
  local offset = (tonumber(meta_of(member).offset) or 0) + 1
  local score = string.format('%d', offset)
  local meta = offset == 1 and {'offset', score, 'born', moment, 'floor', score} or {'offset', score}
  if member.holds_changed then append(meta, 'holds_offset', score) end
  if member.watched_by_hold then append(meta, 'watch_offset', score) end
  call('HSET', member.meta, unpack(meta))
  call('SETRANGE', prefix .. 'marks:' .. member.name, offset % KEPT_MARKS * 8, THIS_MARK)

  local set, removed, logged = {}, {}, {}
  for field, value in pairs(member.writes) do
    append(logged, score, field)
    if value then append(set, field, value) else append(removed, field) end
  end
  call_each('HSET', member.facts, set)
  -- No cache is older than a member's first write.
  if offset > 1 then call_each('ZADD', member.log, logged) end
  call_each('ZADD', member.hold_times, member.new_holds)
  save_held(member)
  if #removed > 0 then remove_facts(member, removed, score) end
end

local function save_members()
  local changed = false
  for name, member in pairs(touched) do
    if next(member.writes) then save_member(member) end
    if member.freed then room_grew(name) end
    changed = changed or member.facts_changed
  end
  -- A timed retry is skipped where nothing has changed.
  if changed then call('HINCRBY', STATE, 'changes', 1) end
  touched = {}
end
