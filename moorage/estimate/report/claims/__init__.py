"""Volumes and devices, turned into resources of nodes and into facts for their rules."""
