"""More work on an instance: reloads, dry runs, mended rejects and abandoning."""
