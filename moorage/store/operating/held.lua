-- What is held on one page of a member's nodes, or on its summary, by resource.
-- Returns the next cursor, then resources and amounts in turn.

local page = call('HSCAN', prefix .. 'held:' .. args.member, args.cursor, 'COUNT', 1000)
local entries, sums, reply = page[2], {}, {page[1]}
for index = 1, #entries, 2 do
  local account = entries[index]
  if account == args.summary or account:sub(1, #args.node) == args.node then
    for resource, amount in pairs(cmsgpack.unpack(entries[index + 1]).amounts) do
      sums[resource] = (sums[resource] or 0) + amount
    end
  end
end
for resource, sum in pairs(sums) do append(reply, resource, string.format('%.0f', sum)) end
return reply
