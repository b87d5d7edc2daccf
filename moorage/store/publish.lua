-- Appends events, all or none. `more` marks each but the last, so they become pending together.
-- Returns the ID of the newest result, then the events' IDs.

local events = prefix .. 'events'
local count = #ARGV - 2
local backlog = call('XLEN', events)
if backlog + count > args.max_backlog then
  return redis.error_reply('BACKLOG ' .. backlog .. ' events are waiting for a worker, and ' ..
    count .. ' more would pass MOORAGE_MAX_BACKLOG (' .. args.max_backlog ..
    '). Start or add workers, then publish again.')
end

local newest = call('XREVRANGE', prefix .. 'results', '+', '-', 'COUNT', 1)[1]
local reply = {newest and newest[1] or '0-0'}
for index = 1, count - 1 do
  append(reply, call('XADD', events, '*', 'event', blob(index), 'more', 1))
end
append(reply, call('XADD', events, '*', 'event', blob(count)))
return reply
