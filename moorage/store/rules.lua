-- A script, so that whatever starts by reading the rules refuses data of a newer format.
return call('HGET', STATE, 'rules')
