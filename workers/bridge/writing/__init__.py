"""Writing results and Events to the API server."""
