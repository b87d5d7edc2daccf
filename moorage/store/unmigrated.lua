-- Whether any binding of format 1 is left. As a script, it also refuses data of a newer format.
return call('EXISTS', prefix .. 'bindings')
