"""Making, settling and moving holds."""
