-- Node pools: holds on nodes that do not exist yet, and pools that fail to deliver them.
-- uses: members/facts, bindings/states

local LEFT_OUT = 'left-out'
local POOL_CHECK_SECONDS = 5

local function pool_of(account) return account:match('^pool/([^/]+)/') end

-- A future node is numbered after those that exist, so its account lasts only until they change.
local function pools_have_changed(member, since)
  if member.pools_changed == nil then
    member.pools_changed = false
    for _, field in ipairs(call('ZRANGEBYSCORE', member.log, '(' .. since, '+inf')) do
      if field:sub(1, 5) == 'node/' or field == 'pools' or field == LEFT_OUT then member.pools_changed = true end
    end
  end
  return member.pools_changed
end

-- `awaited` has when each future node was first found held. One that appears is held no more.
local function overdue_pools(member, pools, awaited)
  local still, overdue = {}, {}
  for _, account in ipairs(call('HKEYS', member.sums)) do
    local pool = pools[pool_of(account) or '']
    if pool then
      still[account] = awaited[account] or now
      if now - still[account] > pool.seconds then overdue[pool.name] = now + 2 * pool.seconds end
    end
  end
  return overdue, still
end

-- Leaves a pool out for twice the time that it was given.
local function tend_pools(member)
  local listed = get_fact(member, 'pools')
  if not listed then return end
  local meta = read(member.meta, 'awaited', 'pools_checked')
  if now - (tonumber(meta.pools_checked) or 0) < POOL_CHECK_SECONDS then return end
  local left_out, pools, changed = decode_list(get_fact(member, LEFT_OUT)), {}, false
  for name, until_then in pairs(left_out) do
    if until_then < now then left_out[name], changed, member.freed = nil, true, true end
  end
  for _, pool in ipairs(cjson.decode(listed)) do
    if not left_out[pool.name] then pools[pool.name] = pool end
  end
  local overdue, awaited = overdue_pools(member, pools, decode_list(meta.awaited))
  for name, until_then in pairs(overdue) do left_out[name], changed = until_then, true end
  if changed then set_fact(member, LEFT_OUT, next(left_out) and cjson.encode(left_out) or false) end
  call('HSET', member.meta, 'awaited', cjson.encode(awaited), 'pools_checked', now)
end

-- Has the binding decided again if Pending pods of it wait for a pool that is left out.
local function give_up_on_pools(member, key, hold)
  local left_out, pods = decode_list(get_fact(member, LEFT_OUT)), 0
  for _, part in ipairs(next(left_out) and hold.parts or NOTHING) do
    for account, held in pairs(part[4]) do
      if left_out[pool_of(account) or ''] then pods = pods + held end
    end
  end
  local binding = pods > 0 and binding_of(key, 'stuck')
  if binding and binding.rank and not binding.wave then
    local stuck = decode_list(binding.stuck)
    stuck[member.name] = pods
    call('HSET', record_of(key), 'stuck', cjson.encode(stuck))
    send_back(binding)
  end
end
