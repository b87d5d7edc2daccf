-- Stores events that a worker has read, in stream order, and removes them from the stream.
-- It stops at one that must wait for another worker's, and returns how many it got through.
-- uses: members/facts, bindings/queues, bindings/indexes, bindings/dead

local events = prefix .. 'events'
local TOMBSTONE_SECONDS = 600
local joined_or_changed = false

local function unqueue(key, rank)
  for _, queue in ipairs(QUEUES) do call('ZREM', queue, rank) end
  call('ZREM', RETRIES, key)
end

local function stored(key)
  return read(record_of(key), 'rank', 'score', 'uid', 'generation', 'targets', 'groups',
    'held_in', 'healthy', 'reason', 'limit')
end

local function forget(key, binding)
  for _, name in ipairs(decode_list(binding.held_in)) do release_hold(member_of(name), key) end
  retarget(key, decode_list(binding.targets), {})
  wait_on_groups(key, decode_list(binding.groups), false)
  for _, group in ipairs(decode_list(binding.groups)) do set_in_group(group, key, false, moment) end
  end_claim(key, binding.rank)
  unqueue(key, binding.rank)
  tally(binding.reason, false)
  call('SREM', FOLLOWERS, key)
  call('SREM', prefix .. 'bindings', key)
  call('DEL', record_of(key))
end

local function other_uid(event, known)
  return event.uid and known.uid and event.uid ~= known.uid
end

local function is_older(event, known)
  return event.generation and known.generation and not other_uid(event, known) and
    tonumber(event.generation) < tonumber(known.generation)
end

-- Takes the binding from any wave that has it, since that wave has not seen this event.
local function make_pending(event, binding)
  call('HSET', record_of(event.key), 'event', event.id)
  call('HDEL', record_of(event.key), 'wave')
  call('ZADD', binding.limit and SUSPECTS or STAGED, binding.score, binding.rank)
end

-- A hold ends when its cluster is no longer a target, or when the workload turns healthy there.
local function end_holds(event, binding)
  local targets = event.targets and to_set(event.targets)
  local healthy, was_healthy = to_set(event.healthy or {}), to_set(decode_list(binding.healthy))
  for _, name in ipairs(decode_list(binding.held_in)) do
    if (targets and not targets[name]) or (healthy[name] and not was_healthy[name]) then
      release_hold(member_of(name), event.key)
    end
  end
end

local function regroup(event, binding)
  local targets = event.targets and encode_list(event.targets) or binding.targets or '[]'
  local groups = to_set(event.groups)
  wait_on_groups(event.key, decode_list(binding.groups), false)
  for _, group in ipairs(decode_list(binding.groups)) do
    if not groups[group] then set_in_group(group, event.key, false, moment) end
  end
  for group in pairs(groups) do
    set_in_group(group, event.key, targets ~= '[]' and targets, moment)
  end
end

local handlers = {}

function handlers.binding(event)
  local key, binding = event.key, stored(event.key)
  if binding.rank and other_uid(event, binding) then
    forget(key, binding)
    binding = stored(key)
  end
  if is_older(event, binding) then return make_pending(event, binding) end
  if not binding.rank then
    local tombstone = prefix .. 'deleted:' .. key
    local deleted = read(tombstone, 'uid', 'generation')
    if event.uid and event.uid == deleted.uid and is_older(event, deleted) then
      return publish_result(key, 'DELETED', event.id, blob(event.fields.object))
    end
    if deleted.uid then call('DEL', tombstone) end
    call('SADD', prefix .. 'bindings', key)
  elseif binding.rank ~= event.rank or binding.score ~= event.score then
    end_claim(key, binding.rank)
    unqueue(key, binding.rank)
  end

  end_holds(event, binding)
  regroup(event, binding)
  local fields = {'rank', event.rank, 'score', event.score, 'groups', encode_list(event.groups)}
  for name, index in pairs(event.fields) do append(fields, name, blob(index)) end
  if event.uid then append(fields, 'uid', event.uid) end
  if event.generation then append(fields, 'generation', event.generation) end
  if event.healthy then append(fields, 'healthy', encode_list(event.healthy)) end
  if event.targets then
    -- The decision that last looked at the fleet is undone, so the fleet must be looked at again.
    if encode_list(event.targets) ~= binding.targets then call('HDEL', record_of(key), 'fleet') end
    retarget(key, decode_list(binding.targets), event.targets)
    append(fields, 'targets', encode_list(event.targets))
  end
  call('HSET', record_of(key), unpack(fields))
  binding.rank, binding.score = event.rank, event.score
  make_pending(event, binding)
end

function handlers.delete(event)
  local binding = stored(event.key)
  if is_older(event, binding) then return make_pending(event, binding) end
  local last = call('HGET', record_of(event.key), 'object')
  if binding.rank then forget(event.key, binding) end
  local uid, generation = event.uid or binding.uid, event.generation or binding.generation
  if uid and generation then
    call('HSET', prefix .. 'deleted:' .. event.key, 'uid', uid, 'generation', generation)
    call('EXPIRE', prefix .. 'deleted:' .. event.key, TOMBSTONE_SECONDS)
  end
  publish_result(event.key, 'DELETED', event.id, last or blob(event.object))
end

local function set_summary(name, summary)
  local member = member_of(name)
  if get_fact(member, args.summary_fact) ~= summary then
    set_fact(member, args.summary_fact, summary)
    member.freed = true
  end
  -- Where nodes are known they decide, so only a report of nodes may let a hold expire.
  if summary and call('HEXISTS', member.meta, 'source') == 0 then
    call('HSET', member.meta, 'reported', now)
  end
end

function handlers.cluster(event)
  call('SREM', prefix .. 'removed', event.name)
  set_summary(event.name, event.summary and blob(event.summary) or false)
  if call('HGET', prefix .. 'clusters', event.name) ~= blob(event.object) then
    call('HSET', prefix .. 'clusters', event.name, blob(event.object))
    joined_or_changed = true
    if event.leaving then enqueue_all(prefix .. 'targets:' .. event.name, STAGED) end
  end
end

function handlers.delete_cluster(event)
  call('SADD', prefix .. 'removed', event.name)
  call('HDEL', prefix .. 'clusters', event.name)
  set_summary(event.name, false)
  joined_or_changed = true
  enqueue_all(prefix .. 'targets:' .. event.name, STAGED)
end

-- A member's first report takes its place in the stream, behind any Cluster that describes it.
function handlers.member(event)
  if call('SADD', prefix .. 'members', event.name) == 1 then joined_or_changed = true end
end

function handlers.dead(event) add_dead_letter(event.id, blob(event.text), event.error) end

local function release_staged()
  local staged, entries = call('ZRANGE', STAGED, 0, -1, 'WITHSCORES'), {}
  for index = 1, #staged, 2 do append(entries, staged[index + 1], staged[index]) end
  call_each('ZADD', PENDING, entries)
  call('DEL', STAGED)
end

local function precedes(first, second)
  local a_ms, a_seq = first:match('(%d+)-(%d+)')
  local b_ms, b_seq = second:match('(%d+)-(%d+)')
  if a_ms ~= b_ms then return tonumber(a_ms) < tonumber(b_ms) end
  return tonumber(a_seq) < tonumber(b_seq)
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
    handlers[event.action](event)
    append(done, event.id)
    if index == last_complete then release_staged() end
  elseif due and precedes(due[1], event.id) then
    break
  end
  through = index
end
-- It stopped short of `last_complete`, perhaps after the end of someone's batch.
if through > 0 and through < #args.events and not args.events[through].more then release_staged() end

if #done > 0 then
  call('XACK', events, 'intake', unpack(done))
  call('XDEL', events, unpack(done))
end
save_members()
if joined_or_changed then fleet_changed() end
return through
