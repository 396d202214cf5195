"""One step, run as several at once."""
