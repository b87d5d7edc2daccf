"""Runs every role on one machine."""
