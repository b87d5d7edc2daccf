-- The commit's check that the room a wave saw is still there, and its taking of that room.
-- A `swap` is one binding's change of hold in one member: {member, old, new, text}. To spare
-- decoding `text`, `new` has only its `debits`, and whether it `watches` other pods.
-- With `rival`, the wave has itself found a newer hold in its way.
-- uses: members/facts, members/pools

-- A node's fact begins with what it has free, and goes on to list all its pods.
local function parse_free(fact)
  if not fact then return NOTHING end
  local cut = fact:find('},"pods":{', 1, true)
  if cut and fact:sub(1, 8) == '{"free":' then return cjson.decode(fact:sub(9, cut)) end
  return cjson.decode(fact).free or NOTHING
end

local function free_in(member, account)
  member.free[account] = member.free[account] or parse_free(get_fact(member, account))
  return member.free[account]
end

-- Reads ahead what the items' new holds debit, since a command for each account costs more.
local function read_accounts(items)
  local wanted = {}
  for _, item in ipairs(items) do
    for _, swap in ipairs(item.holds or NOTHING) do
      local accounts = wanted[swap.member] or {}
      for account in pairs(swap.new and swap.new.debits or NOTHING) do
        if #accounts < 2000 then accounts[#accounts + 1] = account end
      end
      wanted[swap.member] = accounts[1] and accounts
    end
  end
  for name, accounts in pairs(wanted) do
    local member = member_of(name)
    local facts = call('HMGET', member.facts, unpack(accounts))
    local sums = call('HMGET', member.sums, unpack(accounts))
    for index, account in ipairs(accounts) do
      member.free[account], member.held[account] = parse_free(facts[index]), parse_held(sums[index])
    end
  end
end

-- The marks and watches of holds that others have changed since this wave read the member.
local function rivals(member)
  if member.rivals then return member.rivals end
  local seen = {marks = {}, watches = {}}
  for _, field in ipairs(call('ZRANGEBYSCORE', member.log, '(' .. args.offsets[member.name], '+inf')) do
    local key = field:sub(1, #HOLD) == HOLD and field:sub(#HOLD + 1)
    local hold = key and call('HGET', record_of(key), 'decided_in') ~= args.wave and get_hold(member, key)
    if hold then
      seen.marks['*'] = true
      for _, mark in ipairs(hold.marks or {}) do seen.marks[mark] = true end
      for _, watch in ipairs(hold.watches or {}) do seen.watches[watch] = true end
    end
  end
  member.rivals = seen
  return seen
end

local function meets_rival(swap)
  local member = swap.member
  if swap.rival then return true end
  local since = meta_of(member)[swap.new.watches and 'holds_offset' or 'watch_offset']
  if (tonumber(since) or 0) <= args.offsets[member.name] then return false end
  local seen, hold = rivals(member), cjson.decode(swap.text)
  for _, watch in ipairs(hold.watches or NOTHING) do
    if seen.marks[watch] then return true end
  end
  for _, mark in ipairs(hold.marks or NOTHING) do
    if seen.watches[mark] then return true end
  end
  return seen.watches['*']
end

-- A watched member that has fallen back on its summary still has the holds on its nodes.
local function held_on_nodes(member)
  if not member.held_on_nodes then
    local sums = {}
    for _, account in ipairs(meta_of(member).source and call('HKEYS', member.sums) or NOTHING) do
      for resource, amount in pairs(account:sub(1, 5) == 'load/' and held_in(member, account).amounts or NOTHING) do
        sums[resource] = (sums[resource] or 0) + amount
      end
    end
    member.held_on_nodes = sums
  end
  return member.held_on_nodes
end

-- Says what no longer has room for the part of the new hold that the old one does not have.
-- `credit` is what the binding's victims take, by account.
local function obstacle(swap, credit)
  local member, grows = swap.member, false
  for account, amounts in pairs(swap.new.debits) do
    local free, held = free_in(member, account), held_in(member, account).amounts
    local had = swap.old and swap.old.debits[account] or NOTHING
    local beside = account == SUMMARY and held_on_nodes(member) or NOTHING
    local leaving = credit and credit[account] or NOTHING
    for resource, amount in pairs(amounts) do
      local more = amount - (had[resource] or 0)
      if more > 0 and pool_of(account) then
        if pools_have_changed(member, args.read_at[member.name]) then return 'the nodes of ' .. member.name end
        grows = true
      elseif more > 0 then
        local taken = (held[resource] or 0) + (beside[resource] or 0) - (leaving[resource] or 0)
        if (free[resource] or 0) - taken < more then
          return resource .. ' on ' .. account .. ' of ' .. member.name
        end
        grows = true
      end
    end
  end
  if grows and meets_rival(swap) then return 'the pod rules of ' .. member.name end
end

-- Adds to `credit` what the swap lets go of.
local function add_released(credit, swap)
  for sign, hold in pairs({[1] = swap.old or nil, [-1] = swap.new}) do
    for account, amounts in pairs(hold.debits) do
      credit[account] = credit[account] or {}
      for resource, amount in pairs(amounts) do
        credit[account][resource] = (credit[account][resource] or 0) + sign * amount
      end
    end
  end
end

local function frees_room(old, new)
  for account, amounts in pairs(old.debits) do
    local kept = new and new.debits[account] or NOTHING
    for resource, amount in pairs(amounts) do
      if (kept[resource] or 0) < amount then return true end
    end
  end
end

local held_at = string.format('%.3f', now)

local function take_room(key, swap)
  local member = swap.member
  if swap.old or swap.new then swap_hold(member, key, swap.old, swap.new, swap.text) end
  if swap.old and frees_room(swap.old, swap.new) then
    member.freed = true
    -- The pods that its status has shown may be the ones that now go.
    forget_shown(member, key)
  end
  if swap.new then append(member.new_holds, held_at, key) end
end
