-- From now on only members with a Cluster object are candidates, as under a bridge.

if call('HGET', STATE, 'listed_only') ~= '1' then
  stamp_format()
  call('HSET', STATE, 'listed_only', '1')
  fleet_changed()
end
