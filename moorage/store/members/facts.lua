-- A member's facts and holds, with the log from which caches catch up.
local KEPT_TOMBSTONES, KEPT_MARKS = 2000, 4096

local function key_of(kind, member) return prefix .. kind .. ':' .. member end

-- Offsets are reused after a restart or failover that loses writes. So a ring has the time of
-- each recent write, and a cache whose last write is no longer there reloads.
local function mark_of(member, born, offset)
  local at = offset % KEPT_MARKS * 8
  return born and born .. call('GETRANGE', key_of('marks', member), at, at + 7) or ''
end

-- The log names each changed field once, at its latest offset. Only removed fields could grow
-- it without bound, so old ones are dropped, and a cache from before `floor` reloads.
local function drop_tombstones(member)
  local excess = call('ZCARD', key_of('gone', member)) - KEPT_TOMBSTONES
  if excess < KEPT_TOMBSTONES then return end
  local oldest, fields = call('ZPOPMIN', key_of('gone', member), excess), {}
  for index = 1, #oldest, 2 do
    if call('HEXISTS', key_of('facts', member), oldest[index]) == 0 then append(fields, oldest[index]) end
  end
  call_each('ZREM', key_of('log', member), fields)
  call('HSET', key_of('member', member), 'floor', oldest[#oldest])
end

-- Stores the fields and values that alternate in these blobs. An empty value removes its field.
-- Returns the member's new offset and mark.
local function save_facts(member, first, last)
  local meta = key_of('member', member)
  local offset = call('HINCRBY', meta, 'offset', 1)
  if offset == 1 then call('HSET', meta, 'born', moment, 'floor', 1) end
  call('SETRANGE', key_of('marks', member), offset % KEPT_MARKS * 8, moment:sub(-8))
  local score, set, removed, gone, logged = string.format('%d', offset), {}, {}, {}, {}
  for index = first, last, 2 do
    local field, value = blob(index), blob(index + 1)
    append(logged, score, field)
    if value == '' then
      append(removed, field)
      append(gone, score, field)
    else
      append(set, field, value)
    end
  end
  call_each('HSET', key_of('facts', member), set)
  call_each('HDEL', key_of('facts', member), removed)
  call_each('ZADD', key_of('gone', member), gone)
  -- No cache is older than a member's first write.
  if offset > 1 then call_each('ZADD', key_of('log', member), logged) end
  if #removed > 0 then drop_tombstones(member) end
  return offset, call('HGET', meta, 'born') .. moment:sub(-8)
end
