"""Bindings in Redis: taking their events in, their records and their queues."""
