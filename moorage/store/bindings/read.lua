-- The records of those bindings that exist, as one JSON list.
-- uses: bindings/queues

local records = {}
for _, key in ipairs(args.keys) do
  local values, record = call('HGETALL', record_of(key)), {}
  for index = 1, #values, 2 do record[values[index]] = values[index + 1] end
  if record.since and call('ZSCORE', KEEPING_ENDS, key) then record.claiming = true end
  if record.object then append(records, record) end
end
return encode_list(records)
