"""The kinds of workload, and which of their fields scheduling reads."""
