-- Moves a wave on by one step. A step that is late or repeated does nothing and returns false.
-- uses: bindings/queues, waves/phases

local id, wave = args.wave, wave_of(args.wave)
local phase = call('HGET', wave, 'phase')
local steps = {}

-- Returns `summoned` when there is nothing to estimate and the wave may decide.
function steps.fan_out()
  if phase ~= 'opening' then return false end
  call('HSET', wave, 'questions', blob(1), 'expected', args.expected, 'fleet', args.fleet)
  await_task(id, 'estimating', args.deadline)
  if args.expected == 0 and summon(id) then return 'summoned' end
  return 'estimating'
end

-- Returns true when this was the last answer and the wave may decide.
function steps.answer()
  if phase ~= 'estimating' then return false end
  local new = 0
  for index, cluster in ipairs(args.clusters) do
    new = new + call('HSETNX', answers_of(id), cluster, blob(index))
  end
  if new == 0 then return false end
  renew(id, args.deadline)
  return call('HLEN', answers_of(id)) == tonumber(call('HGET', wave, 'expected')) and summon(id)
end

function steps.decide()
  if phase ~= 'summoned' then return false end
  call('HSET', wave, 'phase', 'deciding')
  renew(id, args.lease)
  return tostring(now)
end

function steps.renew()
  if phase ~= 'opening' and phase ~= 'deciding' then return false end
  renew(id, args.lease)
  return true
end

function steps.abandon()
  if phase then abandon(id) end
  return true
end

return steps[args.step]()
