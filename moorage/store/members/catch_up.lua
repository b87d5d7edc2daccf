-- What has changed in members since a cache read them. Each is asked for as {name, mark, offset}.
-- Returns its mark, offset, staleness and changed fields, or false for "reload", for as many of
-- the members as one call may read.
-- uses: members/facts

local FIELDS_AT_ONCE = 10000
local replies, left = {}, FIELDS_AT_ONCE

local function changes_since(member, offset)
  local fields = call('ZRANGEBYSCORE', member.log, '(' .. offset, '+inf', 'LIMIT', 0, FIELDS_AT_ONCE)
  left = left - #fields
  if #fields == FIELDS_AT_ONCE then return false end
  local changes = {}
  for first = 1, #fields, 2000 do
    local last = math.min(first + 1999, #fields)
    local values = call('HMGET', member.facts, unpack(fields, first, last))
    for index = first, last do append(changes, fields[index], values[index - first + 1]) end
  end
  return changes
end

for index, asked in ipairs(args.members) do
  local member, mark, offset = member_of(asked[1]), asked[2], asked[3]
  local meta = read(member.meta, 'born', 'offset', 'floor', 'source', 'reported', 'ready')
  local latest = tonumber(meta.offset) or 0
  local current, changes = mark_of(member, meta.born, latest), false
  if offset == latest then
    changes = mark == current and {}
  elseif offset < latest and offset >= (tonumber(meta.floor) or 1) then
    changes = mark == mark_of(member, meta.born, offset) and changes_since(member, offset)
  end
  replies[index] = {current, latest, is_stale(meta) and 1 or 0, tonumber(meta.ready) or 0, changes}
  if left <= 0 then break end
end
return replies
