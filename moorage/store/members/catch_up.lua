-- What has changed in members since a cache read them. Each is asked for as {name, mark, offset}.
-- Returns its mark, offset, source, last report, readiness and changed fields, or false for
-- "reload", for as many of the members as one call may read. Holds come only with `args.holds`.
-- uses: members/facts
local FIELDS_AT_ONCE = 10000
local replies, left = {}, FIELDS_AT_ONCE

local function changes_since(member, offset)
  local logged = call('ZRANGEBYSCORE', key_of('log', member), '(' .. offset, '+inf', 'LIMIT', 0, FIELDS_AT_ONCE)
  left = left - #logged
  if #logged == FIELDS_AT_ONCE then return false end
  local fields, changes = {}, {}
  for _, field in ipairs(logged) do
    if args.holds or field:sub(1, 5) ~= 'hold/' then append(fields, field) end
  end
  for first = 1, #fields, 2000 do
    local last = math.min(first + 1999, #fields)
    local values = call('HMGET', key_of('facts', member), unpack(fields, first, last))
    for index = first, last do append(changes, fields[index], values[index - first + 1]) end
  end
  return changes
end

for index, asked in ipairs(args.members) do
  local member, mark, offset = unpack(asked)
  local meta = read(key_of('member', member), 'born', 'offset', 'floor', 'source', 'reported', 'ready')
  local latest = tonumber(meta.offset) or 0
  local current, changes = mark_of(member, meta.born, latest), false
  if offset == latest then
    changes = mark == current and {}
  elseif offset < latest and offset >= (tonumber(meta.floor) or 1) then
    changes = mark == mark_of(member, meta.born, offset) and changes_since(member, offset)
  end
  replies[index] = {current, latest, meta.source or '', meta.reported or '0', meta.ready or '0', changes}
  if left <= 0 then break end
end
return {tostring(now), replies}
