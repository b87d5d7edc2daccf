"""A package, so that its API server and worker end with its last test."""
