"""Stands in for karmada-scheduler: changes become events, and results become writes.

`run` holds the lead and starts a `Relay`, which reads a `View` of the API server and hands
results to a `WriteBack`. `shadow` reads the same view and only compares.
"""
