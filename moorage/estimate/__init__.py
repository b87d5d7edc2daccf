"""How much room a member has, and what holds take from it."""
