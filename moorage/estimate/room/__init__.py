"""Counting room, picking nodes and wording the limit."""
