"""Writing to tables, reading queries, and running statements."""
