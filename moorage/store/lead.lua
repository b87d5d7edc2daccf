-- Takes or renews the lead of a source for `args.ms`, or gives it up if that is 0.
-- Returns whether the caller has it.

local key = prefix .. 'leader:' .. args.role
local holder = call('GET', key)
if holder and holder ~= args.token then return false end
if args.ms == 0 then
  call('DEL', key)
  return false
end
call('SET', key, args.token, 'PX', args.ms)
return true
