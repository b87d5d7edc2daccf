-- Where bindings wait, and the signals that wake them. A queue is a sorted set in the order of
-- place/queue/order.py: the score is the negated priority, and the entry is the binding's rank,
-- which is twelve characters of its age and then its key.

local STAGED, PENDING, WOKEN = prefix .. 'staged', prefix .. 'pending', prefix .. 'woken'
local SUSPECTS, TURNS, WAITING = prefix .. 'suspects', prefix .. 'turns', prefix .. 'waiting'
local QUEUES = {STAGED, PENDING, WOKEN, SUSPECTS, TURNS, WAITING}
local RETRIES, FOLLOWERS = prefix .. 'retries', prefix .. 'followers'
local KEEPING, KEEPING_ENDS = prefix .. 'claims', prefix .. 'claim-ends'
local KEEPERS, ALARMS, FINISHED = prefix .. 'keepers', prefix .. 'alarms', prefix .. 'finished'
local SIGNALS, FANOUTS = prefix .. 'signals', prefix .. 'fanouts'

local function record_of(key) return prefix .. 'binding:' .. key end

local function key_of(rank) return rank:sub(13) end

local function top_score(queue)
  return tonumber(call('ZRANGE', queue, 0, 0, 'WITHSCORES')[2]) or math.huge
end

local function above(score) return score == math.huge and '+inf' or '(' .. score end

-- Wakes the waiting bindings whose decision named this topic: see wake.lua.
local function signal(topic)
  local change = call('HINCRBY', STATE, 'changes', 1)
  call('HSET', SIGNALS, topic, change, 'latest', change)
end

local function room_grew(member)
  signal('room/' .. member)
  signal('room')
end

-- Puts every binding of a set in a queue. wake.lua does that in bounded steps.
local function wake_all(set, queue)
  if call('EXISTS', set) == 0 then return end
  local begun = call('HGET', FANOUTS, set)
  local fanout = begun and cjson.decode(begun) or {cursor = '0', queue = queue}
  -- Starting over instead would never reach the end of a set that is woken often.
  fanout.again = fanout.cursor ~= '0'
  call('HSET', FANOUTS, set, cjson.encode(fanout))
end

local function wake_targets(cluster) wake_all(prefix .. 'targets:' .. cluster, PENDING) end

local function fleet_changed()
  call('HSET', STATE, 'fleet', moment .. '-' .. call('HINCRBY', STATE, 'changes', 1))
  signal('all')
  wake_all(FOLLOWERS, WOKEN)
end
