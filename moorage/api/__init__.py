"""Karmada's and Kubernetes' objects, as far as scheduling reads them."""
