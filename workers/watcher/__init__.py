"""Follows members' API servers and reports their nodes and pods."""
