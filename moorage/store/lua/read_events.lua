-- Hands a worker its next events: first any that another worker took and never stored.
-- Returns the ID of the stream's last event, then the events.

local events = prefix .. 'events'
local STEP, FIELDS, BUDGET = 10, 3, 16 * 1024 * 1024

local last = call('XREVRANGE', events, '+', '-', 'COUNT', 1)[1]
if not last then return {'0-0', {}} end
-- It fails when the group exists, which is the usual case.
redis.pcall('XGROUP', 'CREATE', events, 'intake', '0')

local taken, bytes = {}, 0

-- One byte over the limit is enough to have it refused.
local function cut(text)
  if #text > args.max_bytes then text = text:sub(1, args.max_bytes + 1) end
  bytes = bytes + #text
  return text
end

-- An entry may have any number of fields. Past the first few, only those that count are kept.
local function bounded(fields)
  local kept, wanted = {}, {event = true, more = true}
  for index = 1, #fields, 2 do
    local name = fields[index]
    if #kept < 2 * FIELDS or wanted[name] then append(kept, cut(name), cut(fields[index + 1])) end
    wanted[name] = nil
  end
  return kept
end

local function keep(entries)
  for _, entry in ipairs(entries) do append(taken, {entry[1], bounded(entry[2])}) end
  return #entries == STEP and #taken < args.count and bytes < BUDGET
end

-- Workers share one consumer name, so that none is left behind when a worker goes.
local start = '0-0'
repeat
  local claimed = call('XAUTOCLAIM', events, 'intake', 'worker', args.abandoned_ms, start,
    'COUNT', STEP)
  start = claimed[1]
until not keep(claimed[2]) or start == '0-0'

if #taken == 0 then
  repeat
    local fresh = call('XREADGROUP', 'GROUP', 'intake', 'worker', 'COUNT', STEP,
      'STREAMS', events, '>')
  until not (fresh and keep(fresh[1][2]))
end
return {last[1], taken}
