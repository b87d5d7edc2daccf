-- Starts every script: its arguments, Redis' clock and the format check.
-- __init__.py describes the keys.

local call = redis.call
local prefix = ARGV[1] .. ':'
local args = cjson.decode(ARGV[2])
local STATE = prefix .. 'state'

-- One clock for all, so that workers' clocks may disagree.
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
local moment = clock[1] .. string.format('%06d', clock[2])

local stored_format = tonumber(call('HGET', STATE, 'format'))
if stored_format and stored_format > FORMAT then
  return redis.error_reply('FORMAT Redis holds data of format ' .. stored_format ..
    ', and this Moorage reads up to ' .. FORMAT .. '. Upgrade Moorage.')
end

-- A source that has been taken over must write nothing.
if args.fence and call('GET', prefix .. 'leader:' .. args.fence.role) ~= args.fence.token then
  return redis.error_reply('FENCED another process has taken over ' .. args.fence.role)
end

local function stamp_format()
  if not stored_format then call('HSET', STATE, 'format', FORMAT) end
end

local function blob(index) return ARGV[index + 2] end


-- Runs a variadic command in slices, since Lua unpacks only so many values.
local function call_each(command, key, values)
  for first = 1, #values, 2000 do
    call(command, key, unpack(values, first, math.min(first + 1999, #values)))
  end
end

local function append(list, first, second)
  list[#list + 1] = first
  list[#list + 1] = second
end

-- The named fields of a hash, by name. An absent one is false.
local function read(key, ...)
  local names, fields = {...}, {}
  for index, value in ipairs(call('HMGET', key, ...)) do fields[names[index]] = value end
  return fields
end

-- The scheduler and the commands read the fleet again once its version differs.
local function fleet_changed() call('HSET', STATE, 'fleet', moment) end
