"""Waves in Redis, from their opening to their commit."""
