-- Returns the installation's ID, its pause and cordons, and whether this call has put those back.
-- Redis has been emptied if a worker that remembers them finds another ID, or none.
local key, cordons = prefix .. 'installation', prefix .. 'cordons'
local found, restored = call('GET', key), 0
if found ~= args.installation and args.cordons and call('HGET', STATE, 'emptied_of') ~= args.installation then
  call('HSET', STATE, 'emptied_of', args.installation, 'emptied_at', now)
  if args.paused ~= '' then call('HSETNX', STATE, 'paused', args.paused) end
  for index = 1, #args.cordons, 2 do call('HSETNX', cordons, args.cordons[index], args.cordons[index + 1]) end
  fleet_changed()
  restored = 1
end
if not found then
  found = moment
  call('SET', key, found)
end
return {found, call('HGET', STATE, 'paused') or '', call('HGETALL', cordons), restored}
