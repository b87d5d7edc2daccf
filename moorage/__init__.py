"""Moorage: a multi-cluster Kubernetes scheduler that speaks Karmada's API."""
