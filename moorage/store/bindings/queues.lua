-- Where bindings wait. A queue is a sorted set: the score is the negated priority, and the
-- entry is the binding's rank, which is twelve digits of its age and then its key.

local STAGED, PENDING, WOKEN = prefix .. 'staged', prefix .. 'pending', prefix .. 'woken'
local SUSPECTS, TURNS, WAITING = prefix .. 'suspects', prefix .. 'turns', prefix .. 'waiting'
local QUEUES = {STAGED, PENDING, WOKEN, SUSPECTS, TURNS, WAITING}
local RETRIES, FOLLOWERS = prefix .. 'retries', prefix .. 'followers'
local CLAIMS, CLAIM_ENDS = prefix .. 'claims', prefix .. 'claim-ends'

local function record_of(key) return prefix .. 'binding:' .. key end

local function key_of(rank) return rank:sub(13) end

-- A binding that is in a wave is left there: its commit sees what has changed meanwhile.
local function enqueue(key, queue)
  local binding = read(record_of(key), 'rank', 'score', 'wave', 'limit')
  if binding.rank and not binding.wave then
    call('ZADD', binding.limit and SUSPECTS or queue, binding.score, binding.rank)
  end
end

local function enqueue_all(set, queue)
  for _, key in ipairs(call('SMEMBERS', set)) do enqueue(key, queue) end
end

-- Ends a waiting binding's call on freed room, and wakes those that it was kept from.
local function end_claim(key, rank)
  call('ZREM', CLAIMS, rank)
  call('ZREM', CLAIM_ENDS, key)
  if call('HDEL', record_of(key), 'reserved') == 1 then note_change(true) end
end

local function fleet_changed()
  call('HSET', STATE, 'fleet', moment .. '-' .. call('HINCRBY', STATE, 'changes', 1))
  note_change(true)
  enqueue_all(FOLLOWERS, WOKEN)
end
