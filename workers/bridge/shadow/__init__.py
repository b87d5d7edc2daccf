"""Deciding beside karmada-scheduler, and writing nothing."""
