-- Events that could not be read.

local function add_dead_letter(event_id, text, cause)
  call('XADD', prefix .. 'dead', 'MAXLEN', '~', args.max_dead_letters, '*',
    'event', text, 'error', cause, 'event_id', event_id)
end
