"""Members in Redis: clusters, facts and holds."""
