"""How holds end: as their pods arrive, with their binding, or with time."""
