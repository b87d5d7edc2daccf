-- Hands a worker its next events: first any that another worker took and never stored.
-- Returns the ID of the last event handed to any worker, the events, whether advance.lua has
-- more to do, and whether any event is parked.
-- uses: bindings/intake/dead

local events = prefix .. 'events'
local STEP, BUDGET, FIELD_BYTES = 10, 4 * 1024 * 1024, 64

local unfinished, parked = call('HEXISTS', STATE, 'unfinished'), call('EXISTS', prefix .. 'parked')
if call('XLEN', events) == 0 then return {'0-0', {}, unfinished, parked} end
-- It fails when the group exists, which is the usual case.
redis.pcall('XGROUP', 'CREATE', events, 'intake', '0')

local taken, bytes = {}, 0

-- An entry far over the limit ends here. Reading it may outlast the worker's patience, and
-- it would then be read over and over.
local function take(entry)
  local id, size = entry[1], 0
  for _, text in ipairs(entry[2]) do size = size + FIELD_BYTES + #text end
  bytes = bytes + size
  if size <= 2 * args.max_bytes then return append(taken, entry) end
  add_dead_letter(id, '', 'the event is larger than ' .. args.max_bytes .. ' bytes')
  call('XACK', events, 'intake', id)
  call('XDEL', events, id)
end

local function keep(entries)
  for _, entry in ipairs(entries) do take(entry) end
  return #entries == STEP and #taken < args.count and bytes < BUDGET
end

local function last_delivered()
  for _, group in ipairs(call('XINFO', 'GROUPS', events)) do
    local info = {}
    for index = 1, #group, 2 do info[group[index]] = group[index + 1] end
    if info.name == 'intake' then return info['last-delivered-id'] end
  end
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
return {last_delivered(), taken, unfinished, parked}
