-- Stores a member's changed facts together with the holds that they shrink or move.
-- Returns false, and stores nothing, if a hold has changed since the reporter last looked.
-- One that insists cannot lose: those holds stay as they are, for its next report to settle.
-- uses: members/facts, bindings/queues

local member = member_of(args.member)
local meta = read(member.meta, 'born', 'holds_offset', 'reported', 'source')
local raced = (tonumber(meta.holds_offset) or 0) > args.offset
if args.offset > 0 and mark_of(member, meta.born, args.offset) ~= args.mark then return false end
if raced and not args.insist and (next(args.facts) or next(args.holds)) then return false end
stamp_format()

for field, index in pairs(args.facts) do set_fact(member, field, index > 0 and blob(index)) end
for key, index in pairs(args.holds) do
  local old, text = get_hold(member, key), index > 0 and blob(index)
  if old and not (raced and (tonumber(call('ZSCORE', member.log, HOLD .. key)) or 0) > args.offset) then
    swap_hold(member, key, old, text and cjson.decode(text), text)
    -- Its pods have all arrived, so the member is receiving its work.
    if not text then call('HDEL', member.meta, 'unseen') end
  end
end
member.freed = args.freed
save_members()
call('HSET', member.meta, 'reported', now, 'source', args.source)
if args.allocatable then call('HSET', member.meta, 'allocatable', args.allocatable) end

if not meta.source then
  -- It is among the `members` that are decided on only once a worker has taken this event.
  call('SADD', prefix .. 'reported', args.member)
  call('XADD', prefix .. 'events', '*', 'member', args.member)
elseif is_stale(meta) then
  fleet_changed()
end
return true
