"""Longer checks that are run by hand. docs/contributing.md lists them."""
