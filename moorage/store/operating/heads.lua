-- The start of each queue and the bindings of each wave, at one moment.
-- uses: waves/phases

local queues, waves = {}, {}
for index, queue in ipairs(QUEUES) do
  local head = call('ZRANGE', queue, 0, args.page - 1, 'WITHSCORES')
  queues[index] = {queue, queue == WAITING and 1 or 0, head}
end
for _, id in ipairs(call('ZRANGE', WAVES, 0, -1)) do
  append(waves, call('HGET', wave_of(id), 'bindings'))
end
return {tostring(now), FAIR_SHARE and 1 or 0, queues, waves}
