-- A few fields of many bindings, as a JSON list of lists. An absent field is false.
-- uses: bindings/queues

local rows = {}
for index, key in ipairs(args.keys) do
  rows[index] = call('HMGET', record_of(key), unpack(args.fields))
end
return encode_list(rows)
