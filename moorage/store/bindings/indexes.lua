-- What is kept beside a binding: its results, and its place in the indexes and the totals.
-- A script that changes bindings ends with `save_bindings`.
-- uses: bindings/queues

local batches, outcome_changes = {}, {}

local function flush(key)
  local batch = batches[key]
  if batch then call_each(batch.command, key, batch) end
  batches[key] = nil
end

-- Gathers the writes to one key into one command, and keeps their order.
local function later(command, key, first, second)
  if batches[key] and batches[key].command ~= command then flush(key) end
  batches[key] = batches[key] or {command = command}
  append(batches[key], first, second)
end

local function save_bindings()
  for key in pairs(batches) do flush(key) end
  for reason, change in pairs(outcome_changes) do
    if call('HINCRBY', prefix .. 'outcomes', reason, change) <= 0 then
      call('HDEL', prefix .. 'outcomes', reason)
    end
  end
  outcome_changes = {}
end

local function count_outcome(old, new)
  if old then outcome_changes[old] = (outcome_changes[old] or 0) - 1 end
  if new then outcome_changes[new] = (outcome_changes[new] or 0) + 1 end
end

local function publish_result(key, kind, event_id, binding)
  call('XADD', prefix .. 'results', 'MAXLEN', '~', args.max_results, '*',
    'result', binding, 'type', kind, 'event_id', event_id, 'key', key)
end

-- `field` lists clusters: `targets`, or those that it is `evicted` from and still runs in.
local function index_by_cluster(binding, field, clusters)
  local old, sets = to_set(decode_list(binding[field])), prefix .. field .. ':'
  for _, name in ipairs(clusters) do
    if not old[name] then later('SADD', sets .. name, binding.key) end
    old[name] = nil
  end
  for name in pairs(old) do later('SREM', sets .. name, binding.key) end
end

-- A group's hash maps bindings to their targets. Under the empty key it has a stamp that
-- changes with each write, by which a commit knows that the group is as its wave saw it.
local function set_in_group(group, key, targets, stamp)
  local hash = prefix .. 'group:' .. group
  if call('HGET', hash, key) == targets then return end
  if targets then call('HSET', hash, key, targets) else call('HDEL', hash, key) end
  call('HSET', hash, '', stamp)
  if call('HLEN', hash) == 1 then call('DEL', hash) end
  wake_all(prefix .. 'group-waiters:' .. group, WOKEN)
end

local function group_in_the_way(item)
  for group, stamp in pairs(item.groups or {}) do
    if (call('HGET', prefix .. 'group:' .. group, '') or '') ~= stamp then
      return 'the workload group ' .. group
    end
  end
end

local function await_groups(binding, waits)
  if binding.groups == '[]' then return end
  for _, group in ipairs(decode_list(binding.groups)) do
    call(waits and 'SADD' or 'SREM', prefix .. 'group-waiters:' .. group, binding.key)
  end
end
