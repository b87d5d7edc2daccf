-- Fails wherever work would: on a replica, and on a Redis that is out of memory or disk.

call('SET', prefix .. 'probe', 1)
call('DEL', prefix .. 'probe')
