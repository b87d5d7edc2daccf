-- Stores events that a worker has read, in stream order, and removes them from the stream.
-- It stops at one that must wait for another worker's, and returns how many it got through.
-- uses: bindings/intake/receive, bindings/intake/dead

local events = prefix .. 'events'
local fleet_moved = false
local handlers = {
  binding = put_binding, delete = delete_binding, finish = finish_binding, budget = put_budget,
}

function handlers.cluster(event)
  call('SREM', prefix .. 'removed', event.name)
  effort = effort + 4 * take_summary(event.name, event.summary)
  if call('HGET', prefix .. 'clusters', event.name) ~= event.pieces.object then
    call('HSET', prefix .. 'clusters', event.name, event.pieces.object)
    fleet_moved = true
    if event.leaving then wake_targets(event.name) end
  end
end

function handlers.delete_cluster(event)
  call('SADD', prefix .. 'removed', event.name)
  call('HDEL', prefix .. 'clusters', event.name)
  drop_member(event.name)
  fleet_moved = true
  wake_targets(event.name)
end

-- With no object, the policy is deleted or changes no pod.
function handlers.override(event)
  local overrides, text = prefix .. 'overrides', event.pieces.object or false
  if call('HGET', overrides, event.name) == text then return end
  if text then call('HSET', overrides, event.name, text) else call('HDEL', overrides, event.name) end
  fleet_moved = true
end

-- A member's first report takes its place in the stream, behind any Cluster that describes it.
function handlers.member(event)
  local reported = call('HEXISTS', prefix .. 'member:' .. event.name, 'source') == 1
  if reported and call('SADD', prefix .. 'members', event.name) == 1 then fleet_moved = true end
end

function handlers.dead(event) add_dead_letter(event.id, event.pieces.text, event.error) end

local function release_staged()
  save_bindings()
  if call('EXISTS', STAGED) == 0 then return end
  if call('EXISTS', PENDING) == 0 then return call('RENAME', STAGED, PENDING) end
  local staged, entries = call('ZRANGE', STAGED, 0, -1, 'WITHSCORES'), {}
  for index = 1, #staged, 2 do append(entries, staged[index + 1], staged[index]) end
  call_each('ZADD', PENDING, entries)
  call('DEL', STAGED)
end

-- An error here means that Redis has lost the group, and with it these deliveries.
local unstored = redis.pcall('XPENDING', events, 'intake', '-', '+', #args.events)
if unstored.err then return #args.events end
stamp_format()

local done, through = {}, 0
local last_complete = 0
for index, event in ipairs(args.events) do
  if not event.more then last_complete = index end
end
for index, event in ipairs(args.events) do
  local due = unstored[#done + 1]
  if due and due[1] == event.id then
    for name, blob_index in pairs(event.pieces) do event.pieces[name] = blob(blob_index) end
    handlers[event.action](event)
    append(done, event.id)
    if index == last_complete then release_staged() end
  elseif due and precedes(due[1], event.id) then
    break
  end
  through = index
  if effort > MOST_EFFORT then break end
end
-- It stopped short of `last_complete`, perhaps after the end of someone's batch.
if through > 0 and through < #args.events and not args.events[through].more then release_staged() end

if #done > 0 then
  call('XACK', events, 'intake', unpack(done))
  call('XDEL', events, unpack(done))
end
save_bindings()
save_members()
if fleet_moved then fleet_changed() end
return through
