"""A worker's side: a member's facts and holds as arrays and indexes."""
