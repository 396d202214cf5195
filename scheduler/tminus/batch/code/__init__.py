"""Where a step calls Python code of its own: readers, processors, writers and tasklets."""
