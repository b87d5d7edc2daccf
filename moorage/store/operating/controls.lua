-- An operator's switches. Each action can run twice.
-- Returns what the switch was before, and its number, which the scheduler stores once it has seen it.
local actions = {}

function actions.pause() return call('HSETNX', STATE, 'paused', now) end

function actions.resume() return call('HDEL', STATE, 'paused') end

-- Sets a cluster's cordon, or with none lifts it. With `only_from`, only from a state that is true there.
function actions.cordon()
  local cordons = prefix .. 'cordons'
  local before = call('HGET', cordons, args.cluster) or ''
  if args.only_from and not args.only_from[before] then return before end
  if args.cordon == '' then call('HDEL', cordons, args.cluster) else call('HSET', cordons, args.cluster, args.cordon) end
  fleet_changed()
  return before
end

stamp_format()
return {actions[args.action](), call('HINCRBY', STATE, 'switches', 1)}
