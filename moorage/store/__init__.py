"""Everything that Moorage keeps in Redis."""
