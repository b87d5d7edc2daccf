-- Stores a member's changed facts, which are the blobs.
-- Returns false, and stores nothing, if Redis has lost what the reporter last saw.
-- uses: members/facts
local key = key_of('member', args.member)
local meta = read(key, 'born', 'source')
if args.offset > 0 and mark_of(args.member, meta.born, args.offset) ~= args.mark then return false end

stamp_format()
if #ARGV > 2 then
  save_facts(args.member, 1, #ARGV - 2)
  call('HINCRBY', STATE, 'reports', 1)
end
call('HSET', key, 'reported', now, 'source', args.source)
if args.allocatable then call('HSET', key, 'allocatable', args.allocatable) end
if not meta.source then
  -- It is among the `members` that are decided on only once the scheduler has taken this event.
  call('SADD', prefix .. 'reported', args.member)
  call('XADD', prefix .. 'events', '*', 'member', args.member)
end
return true
