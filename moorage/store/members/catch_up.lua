-- What has changed in a member since a cache read it.
-- Returns its history, offset, source and age, then the changed fields, or false for "reload".

local meta = read(prefix .. 'member:' .. args.member, 'born', 'offset', 'floor', 'source', 'reported')
-- Offsets are reused after a restart or failover that loses writes, or when Redis is emptied.
local history = call('INFO', 'replication'):match('master_replid:(%x+)') .. (meta.born or '')
local offset = tonumber(meta.offset) or 0
local reply = {history, offset, meta.source or '', tostring(now - (meta.reported or 0)), false}

if history == args.history and args.offset >= (tonumber(meta.floor) or 0) then
  local changes = {}
  if args.offset < offset then
    local fields = call('ZRANGEBYSCORE', prefix .. 'log:' .. args.member, '(' .. args.offset, '+inf')
    for first = 1, #fields, 2000 do
      local last = math.min(first + 1999, #fields)
      local values = call('HMGET', prefix .. 'facts:' .. args.member, unpack(fields, first, last))
      for index = first, last do append(changes, fields[index], values[index - first + 1]) end
    end
  end
  reply[5] = changes
end
return reply
