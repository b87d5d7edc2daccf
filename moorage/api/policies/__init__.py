"""Karmada's policies: propagation and its placement, overrides and budgets."""
