-- Under fair share each namespace also has a queue of its own, of all that is due or waits for
-- room. A wave takes the head of each, and place/queue/shares.py puts them in order.
-- uses: bindings/indexes

local TENANTS = prefix .. 'tenants'
local FAIR_SHARE = call('HEXISTS', STATE, 'fair_share') == 1

local function tenant_of(rank) return prefix .. 'tenant:' .. (key_of(rank):match('^(.*)/') or '') end

local function join_tenant(binding)
  if not FAIR_SHARE then return end
  later('ZADD', tenant_of(binding.rank), binding.score, binding.rank)
  later('SADD', TENANTS, tenant_of(binding.rank))
end

local function leave_tenants(ranks)
  if not FAIR_SHARE then return end
  for _, rank in ipairs(ranks) do
    local tenant = tenant_of(rank)
    call('ZREM', tenant, rank)
    if call('EXISTS', tenant) == 0 then call('SREM', TENANTS, tenant) end
  end
end
