"""Writing to tables."""
