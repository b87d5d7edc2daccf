"""Deciding many bindings together."""
