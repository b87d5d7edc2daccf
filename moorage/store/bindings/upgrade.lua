-- Once the last worker of the first release has gone, mends what those did not keep up, a page at
-- a time. `upgrade` has the cursor of each key that is still to be gone through.
-- uses: bindings/budgets, waves/phases

local UPGRADE, BINDINGS = prefix .. 'upgrade', prefix .. 'bindings'
local PAGE, QUIET_SECONDS = 250, 5

local function is_gone(key) return call('EXISTS', record_of(key)) == 0 end

local function drop_if_gone(key, index)
  if is_gone(key) then call('ZREM', index, key) end
end

-- By kind of key: how it is scanned, and what is done with each entry.
local kinds = {preemptible = {'ZSCAN', drop_if_gone}, alarms = {'ZSCAN', drop_if_gone},
  finished = {'ZSCAN', drop_if_gone}}

kinds.uses = {'HSCAN', function(key)
  if is_gone(key) then release_use(key) end
end}

kinds.keepers = {'ZSCAN', function(rank, index)
  local key = key_of(rank)
  if binding_of(key).rank ~= rank or not call('ZSCORE', KEEPING_ENDS, key) then call('ZREM', index, rank) end
end}

kinds.tenant = {'ZSCAN', function(rank)
  if binding_of(key_of(rank)).rank ~= rank then leave_tenants({rank}) end
end}

kinds.evicted = {'SSCAN', function(key, index)
  if call('HEXISTS', record_of(key), 'evicted') == 0 then call('SREM', index, key) end
end}

kinds.removed = {'SSCAN', function(name) call('ZADD', prefix .. 'leaving', 'NX', now, name) end}

-- A wave counts and files each binding that it looks at, and decides only those that are due.
kinds.bindings = {'SSCAN', function(key) wake(key, WOKEN) end}

local function begin()
  local cursors = {}
  for kind in pairs(kinds) do append(cursors, prefix .. kind, '0') end
  for _, tenant in ipairs(call('SMEMBERS', TENANTS)) do append(cursors, tenant, '0') end
  for _, names in ipairs({call('HKEYS', prefix .. 'clusters'), call('SMEMBERS', prefix .. 'removed')}) do
    for _, name in ipairs(names) do append(cursors, prefix .. 'evicted:' .. name, '0') end
  end
  call_each('HSET', UPGRADE, cursors)
  call('HDEL', STATE, 'expired_at')
end

-- Only those workers write `expired_at`, every second. One that is ending still commits its waves.
local function have_gone()
  local heard = tonumber(call('HGET', STATE, 'expired_at'))
  if not heard or now - heard < QUIET_SECONDS then return false end
  for _, id in ipairs(call('ZRANGE', WAVES, 0, -1)) do
    if id / 1000 < heard + QUIET_SECONDS then return false end
  end
  return true
end

-- Returns how many entries it looked at.
local function step(index)
  -- Bindings that freed room wakes must not queue behind all the others.
  if index == BINDINGS and call('EXISTS', WOKEN) == 1 and now - counter('upgraded_at') < 1 then return 0 end
  local scan, mend = unpack(kinds[index:sub(#prefix + 1):match('^%a+')])
  local cursor, page = unpack(call(scan, index, call('HGET', UPGRADE, index), 'COUNT', PAGE))
  for place = 1, #page, scan == 'SSCAN' and 1 or 2 do mend(page[place], index) end
  if cursor == '0' then call('HDEL', UPGRADE, index) else call('HSET', UPGRADE, index, cursor) end
  if index == BINDINGS then call('HSET', STATE, 'upgraded_at', now) end
  return #page
end

if have_gone() then begin() end
local left = 4 * PAGE
for _, index in ipairs(call('HRANDFIELD', UPGRADE, 100)) do
  if left > 0 then left = left - step(index) end
end
save_bindings()
