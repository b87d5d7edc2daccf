-- What fair share adds to a wave: the first bindings of every namespace, so that whoever has the
-- least share is there when room is handed out.
-- uses: bindings/wake

local MOST_TENANTS = 100
-- So many are taken even if nothing has woken them, since room may grow while the wave is open.
local ALWAYS_TAKEN = 8

local function is_shared() return FAIR_SHARE and call('SCARD', TENANTS) > 1 end

local function is_asleep(binding)
  return call('ZSCORE', WAITING, binding.rank) and last_signal(binding.wants) <= tonumber(binding.seen)
end

-- Adds to `taken` the namespace's first bindings, down to the score `bottom`. The last is marked
-- if there are more.
local function take_head(tenant, most, bottom, taken, wave_id)
  local last
  for place, rank in ipairs(call('ZRANGEBYSCORE', tenant, '-inf', bottom, 'LIMIT', 0, most + 1)) do
    local binding = binding_of(key_of(rank), 'wants', 'seen')
    if place > most or (place > ALWAYS_TAKEN and binding.rank and is_asleep(binding)) then
      return last and call('HSET', record_of(last), 'last_in', wave_id)
    end
    if not binding.limit then taken[rank], last = true, binding.rank and binding.key end
  end
end

-- The first half of the chosen ranks, so that the tail of a long queue is reached too, and the heads.
local function with_heads(ranks, wave_id)
  local half, taken, bottom = math.ceil(args.wave_size / 2), {}, -math.huge
  for place = 1, math.min(#ranks, half) do
    taken[ranks[place]] = true
    bottom = math.max(bottom, call('HGET', record_of(key_of(ranks[place])), 'score') or 0)
  end
  local tenants = call('SRANDMEMBER', TENANTS, MOST_TENANTS)
  local most = math.ceil(half / #tenants)
  for _, tenant in ipairs(tenants) do take_head(tenant, most, bottom, taken, wave_id) end
  ranks = {}
  for rank in pairs(taken) do append(ranks, rank) end
  return ranks
end
