-- Stores some of the parked events whose waves are done. Returns whether there were any.
-- uses: bindings/intake/receive

local any = false
for _, key in ipairs(call('HRANDFIELD', PARKED, 250)) do
  if effort < MOST_EFFORT and not in_a_wave(binding_of(key)) then
    any = true
    if not caught_up(key).rank then call('HDEL', PARKED, key) end
  end
end
save_bindings()
save_members()
return any
