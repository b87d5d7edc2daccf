-- Under fair share, the namespaces for which bindings wait: how many do, and the first of them.
-- uses: bindings/states

local waits = {}
for _, tenant in ipairs(call('SRANDMEMBER', TENANTS, 2000)) do
  local first = call('ZRANGE', tenant, 0, 0)[1]
  if first then append(waits, {key_of(first), call('ZCARD', tenant)}) end
end
return {tostring(now), waits}
