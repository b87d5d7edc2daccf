"""The watcher's side: a member's objects turned into stored facts."""
