"""Room for whole sets of components."""
