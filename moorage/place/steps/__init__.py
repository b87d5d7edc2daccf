"""One binding's decision: filter, rank, select, divide."""
