"""Runs the jobs of a hub in the members that Moorage chooses."""
