-- Stores a member's changed facts together with the holds that they shrink or move.
-- Returns false, and stores nothing, if a hold has changed since the reporter last looked.
-- uses: members/facts, bindings/queues

local member = member_of(args.member)
local meta = read(member.meta, 'born', 'holds_offset', 'reported', 'source')
if (meta.born or '') ~= args.born or (tonumber(meta.holds_offset) or 0) > args.offset then
  return false
end
stamp_format()

for field, index in pairs(args.facts) do set_fact(member, field, index > 0 and blob(index)) end
for key, index in pairs(args.holds) do
  local text = index > 0 and blob(index)
  swap_hold(member, key, get_hold(member, key), text and cjson.decode(text), text)
  -- Its pods have all arrived, so the member is receiving its work.
  if not text then call('HDEL', member.meta, 'unseen') end
end
if next(member.writes) then note_change(args.freed) end
save_members()
call('HSET', member.meta, 'reported', now, 'source', args.source)

if not meta.source then
  call('XADD', prefix .. 'events', '*', 'member', args.member)
elseif meta.source == 'watch' and now - meta.reported > args.stale_seconds then
  fleet_changed()
end
return true
