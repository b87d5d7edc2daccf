-- The scheduler's one write: plain commands, and then members' changed facts. All are in the blobs.
-- `args.commands` has the length of each command, and `args.members` each name with its length.
-- Returns each member's new offset and mark.
-- uses: members/facts
local written = call('HGET', STATE, 'written') or ''
if written == args.this then return {} end
-- Redis has lost a write, or another scheduler has made one, so memory is no longer what is stored.
if written ~= args.last then return redis.error_reply('FENCED Redis is not as this scheduler left it') end
call('HSET', STATE, 'written', args.this)
stamp_format()

local at, marks = 1, {}
for _, length in ipairs(args.commands) do
  call(unpack(ARGV, at + 2, at + length + 1))
  at = at + length
end
for index, member in ipairs(args.members) do
  marks[index] = {save_facts(member[1], at, at + member[2] - 1)}
  at = at + member[2]
end
return marks
