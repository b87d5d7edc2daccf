-- A member's nodes are no longer reported, so it goes by its summary, if it has a Cluster.

call('HDEL', prefix .. 'member:' .. args.member, 'source', 'unseen', 'allocatable')
call('SREM', prefix .. 'members', args.member)
call('SREM', prefix .. 'reported', args.member)
call('HINCRBY', STATE, 'reports', 1)
fleet_changed()
