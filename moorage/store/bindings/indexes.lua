-- What is kept beside a binding: results, the indexes of its targets and groups, and tallies.

local function publish_result(key, kind, event_id, binding)
  call('XADD', prefix .. 'results', 'MAXLEN', '~', args.max_results, '*',
    'result', binding, 'type', kind, 'event_id', event_id, 'key', key)
end

local function tally(old_reason, new_reason)
  if old_reason == new_reason then return end
  local outcomes = prefix .. 'outcomes'
  if old_reason and call('HINCRBY', outcomes, old_reason, -1) <= 0 then
    call('HDEL', outcomes, old_reason)
  end
  if new_reason then call('HINCRBY', outcomes, new_reason, 1) end
end

local function retarget(key, old_targets, new_targets)
  local old = to_set(old_targets)
  for _, name in ipairs(new_targets) do
    if not old[name] then call('SADD', prefix .. 'targets:' .. name, key) end
    old[name] = nil
  end
  for name in pairs(old) do call('SREM', prefix .. 'targets:' .. name, key) end
end

-- A group's hash maps bindings to their targets. Under the empty key it has a stamp that
-- changes with each write, by which a commit knows that the group is as its wave saw it.
local function set_in_group(group, key, targets, stamp)
  local hash = prefix .. 'group:' .. group
  if call('HGET', hash, key) == targets then return end
  if targets then call('HSET', hash, key, targets) else call('HDEL', hash, key) end
  call('HSET', hash, '', stamp)
  if call('HLEN', hash) == 1 then call('DEL', hash) end
  enqueue_all(prefix .. 'group-waiters:' .. group, WOKEN)
end

local function wait_on_groups(key, groups, waits)
  for _, group in ipairs(groups) do
    call(waits and 'SADD' or 'SREM', prefix .. 'group-waiters:' .. group, key)
  end
end
