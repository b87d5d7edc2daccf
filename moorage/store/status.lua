-- How the installation is doing at one moment, as JSON. It writes nothing.
-- uses: bindings/queues, waves/phases

-- Queues are in order of priority, so the oldest is looked for only at the ends of each.
local ENDS = 50
local oldest = now

local function note_event(id) oldest = math.min(oldest, id:match('%d+') / 1000) end

local function note_binding(key)
  local binding = read(record_of(key), 'event', 'answered')
  if binding.event and binding.event ~= binding.answered then note_event(binding.event) end
end

local function count_events()
  local first = call('XRANGE', prefix .. 'events', '-', '+', 'COUNT', 1)[1]
  if first then note_event(first[1]) end
  return call('XLEN', prefix .. 'events')
end

local function count_pending()
  local count = 0
  for _, queue in ipairs({STAGED, PENDING, SUSPECTS, TURNS}) do
    count = count + call('ZCARD', queue)
    for _, rank in ipairs(call('ZRANGE', queue, 0, ENDS)) do note_binding(key_of(rank)) end
    for _, rank in ipairs(call('ZRANGE', queue, -ENDS, -1)) do note_binding(key_of(rank)) end
  end
  return count
end

local function count_in_waves()
  local count = 0
  for _, id in ipairs(call('ZRANGE', WAVES, 0, -1)) do
    local keys = decode_list(call('HGET', wave_of(id), 'bindings'))
    count = count + #keys
    if keys[1] then note_binding(keys[1]) end
  end
  return count
end

local function member(name, listed)
  local meta = read(prefix .. 'member:' .. name, 'reported', 'source', 'unseen')
  local out = call('SISMEMBER', prefix .. 'removed', name) == 1 or
    (not listed and counter('listed_only') == 1)
  return {
    source = meta.source or (meta.reported and 'summary') or 'none',
    age_seconds = meta.reported and now - meta.reported or cjson.null,
    candidate = not out,
    cordon = call('HGET', prefix .. 'cordons', name) or cjson.null,
    bindings = call('SCARD', prefix .. 'targets:' .. name) +
      call('SCARD', prefix .. 'evicted:' .. name),
    holds = call('ZCARD', prefix .. 'hold-times:' .. name),
    unseen_holds = tonumber(meta.unseen) or 0,
  }
end

local members, outcomes = {}, {}
for _, name in ipairs(call('HKEYS', prefix .. 'clusters')) do members[name] = member(name, true) end
for _, name in ipairs(call('SUNION', prefix .. 'members', prefix .. 'reported')) do
  members[name] = members[name] or member(name, false)
end
local tallies = call('HGETALL', prefix .. 'outcomes')
for index = 1, #tallies, 2 do outcomes[tallies[index]] = tonumber(tallies[index + 1]) end

local backlog = {events = count_events(), pending = count_pending(), in_waves = count_in_waves()}
backlog.age_seconds = now - oldest
local next_retry = call('ZRANGE', RETRIES, 0, 0, 'WITHSCORES')[2]
local paused = call('HGET', STATE, 'paused')
return cjson.encode({
  paused_seconds = paused and now - paused or cjson.null,
  backlog = backlog,
  bindings = call('SCARD', prefix .. 'bindings'),
  outcomes = outcomes,
  retries = call('ZCARD', RETRIES),
  next_retry_seconds = next_retry and math.max(0, next_retry - now) or cjson.null,
  dead_letters = call('XLEN', prefix .. 'dead'),
  members = members,
})
