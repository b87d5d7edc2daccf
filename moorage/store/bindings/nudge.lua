-- Has a binding decided again, with some of its replicas known to be stuck.
-- uses: bindings/queues

if call('EXISTS', record_of(args.key)) == 1 then
  call('HSET', record_of(args.key), 'stuck', blob(1))
  call('HDEL', record_of(args.key), 'wave')
  enqueue(args.key, PENDING)
end
