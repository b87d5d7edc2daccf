-- An operator's switches. Each action can run twice.
-- uses: waves/phases

local actions = {}

function actions.pause()
  stamp_format()
  return call('HSETNX', STATE, 'paused', now)
end

function actions.resume() return call('HDEL', STATE, 'paused') end

function actions.recall() recall(args.wave) end

return actions[args.action]()
