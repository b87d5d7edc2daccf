-- The records of those bindings that exist, as one JSON list. It stops early if they are large,
-- so it first returns how many keys it got through.
-- uses: bindings/queues

local MOST_BYTES = 1024 * 1024

local records, bytes, through = {}, 0, 0
local uses = call('HMGET', prefix .. 'uses', unpack(args.keys))
while through < #args.keys and bytes < MOST_BYTES do
  through = through + 1
  local key = args.keys[through]
  local values, record = call('HGETALL', record_of(key)), {use = uses[through] or nil}
  for index = 1, #values, 2 do
    record[values[index]], bytes = values[index + 1], bytes + #values[index + 1]
  end
  if record.since and call('ZSCORE', KEEPING_ENDS, key) then record.claiming = true end
  if record.object then append(records, record) end
end
return {through, encode_list(records)}
