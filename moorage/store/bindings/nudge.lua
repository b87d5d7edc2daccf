-- Has a binding decided again, with some of its replicas known to be stuck.
-- uses: bindings/states

local binding = binding_of(args.key)
if binding.rank then
  call('HSET', record_of(args.key), 'stuck', blob(1))
  send_back(binding)
  save_bindings()
end
