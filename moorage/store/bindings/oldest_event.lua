-- The ID of the oldest event that has been read and not stored, if any.

local oldest = redis.pcall('XPENDING', prefix .. 'events', 'intake', '-', '+', 1)[1]
return oldest and oldest[1] or false
