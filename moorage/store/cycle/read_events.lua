-- The events after `args.after`, up to a count and a number of bytes.
-- One that is far over the limit comes with no fields, since reading it could outlast a timeout.
local STEP, BUDGET, FIELD_BYTES = 20, 4 * 1024 * 1024, 64
local taken, bytes, after = {}, 0, args.after
repeat
  local entries = call('XRANGE', prefix .. 'events', '(' .. after, args.up_to or '+', 'COUNT', STEP)
  for _, entry in ipairs(entries) do
    local size = 0
    for _, text in ipairs(entry[2]) do size = size + FIELD_BYTES + #text end
    bytes, after = bytes + size, entry[1]
    append(taken, size <= 2 * args.max_bytes and entry or {after, {}})
  end
until #entries < STEP or #taken >= args.count or bytes >= BUDGET
return taken
