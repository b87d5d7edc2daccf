"""What the bridge and the dispatcher share: both lead, watch an API server and write to it."""
