-- Hands a worker its next events: first any that another worker took and never stored.
-- Returns the ID of the stream's last event, then the events.

local events = prefix .. 'events'
local STEP, BUDGET = 10, 16 * 1024 * 1024

local last = call('XREVRANGE', events, '+', '-', 'COUNT', 1)[1]
if not last then return {'0-0', {}} end
-- It fails when the group exists, which is the usual case.
redis.pcall('XGROUP', 'CREATE', events, 'intake', '0')

local taken, bytes = {}, 0

local function keep(entries)
  for _, entry in ipairs(entries) do
    local fields = entry[2]
    for index = 1, #fields do
      -- One byte over the limit is enough to have it refused.
      if #fields[index] > args.max_bytes then
        fields[index] = fields[index]:sub(1, args.max_bytes + 1)
      end
      bytes = bytes + #fields[index]
    end
    append(taken, entry)
  end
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
