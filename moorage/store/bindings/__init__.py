"""Bindings in Redis, as commands and producers read them."""
