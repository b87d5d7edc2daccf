-- An operator's switches. Each action can run twice.
-- uses: waves/phases

local actions = {}
local is_drain = {draining = true, emptied = true}

function actions.pause()
  stamp_format()
  return call('HSETNX', STATE, 'paused', now)
end

function actions.resume() return call('HDEL', STATE, 'paused') end

-- Sets a cluster's cordon, or with none lifts it. Returns what it was, and the last wave before.
function actions.cordon()
  local cordons = prefix .. 'cordons'
  local before = call('HGET', cordons, args.cluster) or ''
  local cordon = args.cordon
  if cordon == 'emptied' and before ~= 'draining' then cordon = before end
  if cordon ~= before then
    stamp_format()
    if cordon == '' then call('HDEL', cordons, args.cluster) else call('HSET', cordons, args.cluster, cordon) end
    fleet_changed()
  end
  -- Only a drain gives its bindings something to do, and only the end of one takes that away.
  if is_drain[cordon] or is_drain[before] then
    wake_targets(args.cluster)
  end
  return {before, call('HGET', STATE, 'wave') or '0'}
end

function actions.recall() recall(args.wave) end

return actions[args.action]()
